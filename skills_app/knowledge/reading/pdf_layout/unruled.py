"""Tables that show only in how their text lines up."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise

from skills_app.knowledge.reading.pdf_layout.ruled import Span, Table
from skills_app.knowledge.reading.pdf_layout.runs import Line, Run, gap_between, joined
from skills_app.knowledge.reading.tables import EMPTY, Cell, Row, is_number

# In heights of a line: the most space between two rows, and between two lines of one cell.
MAX_ROW_GAP = 2.6
MAX_LINE_GAP = 0.45
MAX_LINES_IN_A_CELL = 6
MAX_COLUMNS = 100

_MARKER = re.compile(r"[^\w\s]|\(?\w{1,3}[.)]|\d+(\.\d+)+\.?")
_CURRENCY = re.compile("[$€£¥]")


def blocks(lines: list[Line], known: list[Span]) -> Iterator[Line | Table]:
    """The lines, with those of each table replaced by it.

    `known` are the columns of a table that may go on here from the page before.
    """
    lines, at = [_tidied(line) for line in lines], 0
    while at < len(lines):
        band = lines[at : _end_of_band(lines, at)]
        table = _table(band, known) if len(band[0]) > 1 else None
        yield from [table] if table else band
        at += len(band)


def _tidied(line: Line) -> Line:
    """Join a list's marker to its item, a currency's sign to its amount, and runs that touch."""
    tidy = line[:1]
    for run in line[1:]:
        before = tidy[-1]
        is_item = len(line) == 2 and _MARKER.fullmatch(before.text) and not is_number(run.text)
        is_near = before.gap_to(run) < min(before.height, run.height) / 3
        if before.text and run.text and (is_item or is_near or _CURRENCY.fullmatch(before.text)):
            before.absorb(run, " ")
        else:
            tidy.append(run)
    return tidy


def _end_of_band(lines: list[Line], start: int) -> int:
    """Where the lines that could be one table end."""
    widest, end = lines[start], start + 1
    for at in range(start + 1, len(lines) if len(widest) > 1 else 0):
        line, gap = lines[at], gap_between(lines[at - 1], lines[at])
        if gap > MAX_ROW_GAP or at - end > MAX_LINES_IN_A_CELL or not line[0].text:
            break
        under = [sum(run.gap_to(each) < 0 for each in widest) for run in line[:MAX_COLUMNS]]
        if sum(count > 1 for count in under) > len(line) / 2:
            break
        if len(line) > 1 and gap > 1 and at - start > 1 and _is_new_header(lines, at):
            break
        if len(line) > 1 or (at == end and gap < MAX_LINE_GAP and line[0].left > widest[0].right):
            end = at + 1
        widest = max(widest, line, key=len)
    return end


def _is_new_header(lines: list[Line], at: int) -> bool:
    """Whether a line of names starts another table, after more space than there is between rows."""
    is_set_off = at + 1 < len(lines) and (
        gap_between(lines[at - 1], lines[at]) > gap_between(lines[at], lines[at + 1]) + 0.7
    )
    return is_set_off and not any(is_number(run.text) for run in lines[at])


def _table(band: list[Line], known: list[Span]) -> Table | None:
    full = [line for line in band if len(line) > 1]
    is_form = sum(line[0].text.endswith(":") for line in full) > len(full) / 2
    if (
        is_form
        or any(run.is_field for run in band[0])
        or any(not run.text for line in band for run in line)
    ):
        return None
    if max(map(len, full)) > MAX_COLUMNS:
        return None
    if known and all(_fits(line, known) for line in full):
        return Table(_rows(band, known), known)
    columns = _columns(full)
    if len(full) < 2 or sum(_fits(line, columns) for line in full) < max(2, len(full) / 2):
        return None
    columns = _under_headings(columns, full)
    return Table(_rows(band, columns), columns)


def _covered(run: Run, columns: list[Span]) -> range:
    first = bisect_right(columns, run.left, key=lambda column: column[1])
    return range(first, max(first, bisect_left(columns, run.right, key=lambda column: column[0])))


def _fits(line: Line, columns: list[Span]) -> bool:
    """Whether each run has a column to itself."""
    covered = [_covered(run, columns) for run in line]
    return all(len(each) == 1 for each in covered) and len(set(covered)) == len(line)


def _columns(lines: list[Line]) -> list[Span]:
    """The lines with most runs go first, so that a heading over two columns does not join them."""
    columns: list[Span] = []
    for line in sorted(lines, key=len)[::-1]:
        for run in line:
            covered = _covered(run, columns)
            if not covered:
                columns.insert(covered.start, (run.left, run.right))
            elif len(covered) == 1:
                left, right = columns[covered.start]
                columns[covered.start] = min(left, run.left), max(right, run.right)
    return columns


def _under_headings(columns: list[Span], lines: list[Line]) -> list[Span]:
    """Join a heading that has no values to the values beside it that have no heading.

    That is how a heading on the left of its column looks above numbers on the right.
    """
    named = {at for run in lines[0] for at in _covered(run, columns)}
    filled = {at for line in lines[1:] for run in line for at in _covered(run, columns)}
    merged, was_joined = columns[:1], False
    for before, at in pairwise(range(len(columns))):
        pair = {before, at}
        was_joined = not was_joined and bool(pair & (named - filled) and pair & (filled - named))
        if was_joined:
            merged[-1] = merged[-1][0], columns[at][1]
        else:
            merged.append(columns[at])
    return merged


def _rows(band: list[Line], columns: list[Span]) -> list[Row]:
    rows: list[Row] = []
    gaps = [gap_between(above, below) for above, below in pairwise(band)]
    usual = sorted(gaps)[len(gaps) * 3 // 4] if gaps else 0
    for at, line in enumerate(band):
        row = [EMPTY] * len(columns)
        for run in line:
            covered = _covered(run, columns)
            if not covered:
                covered = range(first := min(covered.start, len(columns) - 1), first + 1)
            if (taken := row[covered.start]) is not EMPTY:
                taken.text += f" {run.text}"
            else:
                row[covered.start : covered.stop] = [Cell(run.text)] * len(covered)
        if (
            at
            and gaps[at - 1] < MAX_LINE_GAP
            and _goes_on(rows[-1], row, gaps[at - 1] < usual - 0.2)
        ):
            for above, cell in dict(zip(rows[-1], row, strict=True)).items():
                if cell is not EMPTY:
                    above.text = joined([above.text, cell.text], " ")
        else:
            rows.append(row)
    return rows


def _goes_on(above: Row, row: Row, is_tighter: bool) -> bool:
    """Whether a line is the rest of the wrapped cells above it."""
    pairs = [(a, b) for a, b in zip(above, row, strict=True) if b is not EMPTY]
    if any(a is EMPTY or above.count(a) > 1 or is_number(b.text) for a, b in pairs):
        return False
    return is_tighter or (row[0] is EMPTY and len(pairs) <= len(row) / 2)
