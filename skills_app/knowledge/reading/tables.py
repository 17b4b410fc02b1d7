"""Tables of any format as rows of text, in which each value stays under its heading."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from skills_app.knowledge.reading import MAX_CHARACTERS, TOO_LONG, Section, Unreadable, table

MAX_CELLS = 1_000_000
TOO_MANY_CELLS = f"A table has over {MAX_CELLS:,} cells, counting empty ones. Split it up."
MAX_HEADER_ROWS = 4
MAX_REPEATED = 80  # A longer text that spans columns is written in only the first of them.
SAMPLE_ROWS = 50

_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(eq=False, slots=True)
class Cell:
    text: str = ""


# A merged cell is the same object at every position that it covers.
Row = list[Cell]
EMPTY = Cell()


def sections(rows: list[Row], marked: int = 0, place: str = "") -> Iterator[Section]:
    """The titles above a table, then the table. The file marks `marked` rows as the header."""
    rows = [row for row in rows if any(cell.text for cell in row)]
    if not rows:
        return
    if sum(len(cell.text) for row in rows for cell in row) > MAX_CHARACTERS:
        raise Unreadable(TOO_LONG)
    start, end = header_of(rows, marked)
    if start:
        yield Section("\n".join(" ".join(texts_of(row)) for row in rows[:start]), place)
    yield table([_line(headings(rows[start:end])), *map(_row_line, rows[end:])], place)


def inline(rows: list[Row]) -> str:
    """A table that is inside another's cell, on one line."""
    lines = (" / ".join(cell.text for cell in row) for row in rows if texts_of(row))
    return f"({'; '.join(lines)})"


def header_of(rows: list[Row], marked: int = 0) -> tuple[int, int]:
    """The range of the header rows."""
    filled = [len(texts_of(row)) for row in rows[:SAMPLE_ROWS]]
    start = first_full(filled)
    # A first row that fills few cells is still the header, if the rows after it hold values.
    if (
        start
        and filled[start - 1] > 1
        and not could_name(rows[start])
        and could_name(rows[start - 1])
    ):
        start -= 1
    while start and _groups(rows[start - 1], rows[start]):
        start -= 1
    if marked:
        start = min(start, marked - 1) if filled[0] < 2 else 0
    end = max(start + 1, min(marked, start + MAX_HEADER_ROWS, len(rows) - 1))
    while end < min(start + MAX_HEADER_ROWS, len(rows) - 1) and _divides(*rows[end - 1 : end + 2]):
        end += 1
    return start, end


def first_full(filled: list[int]) -> int:
    """The first row that is no title, given how many cells each row fills. Titles fill few."""
    half = max(filled) / 2
    return next((at for at, count in enumerate(filled) if count > half), 0)


def headings(rows: list[Row]) -> list[str]:
    """One heading for each column, such as "Price / Monthly"."""
    columns = range(max(map(len, rows)))
    return [" / ".join(texts_of([row[at] for row in rows if at < len(row)])) for at in columns]


def texts_of(cells: Row) -> list[str]:
    return [cell.text for cell in dict.fromkeys(cells) if cell.text]


def is_number(text: str) -> bool:
    """Whether it is mostly digits, as amounts and dates are."""
    digits = sum(map(str.isdigit, text))
    return digits > 0 and sum(map(str.isalpha, text)) <= min(3, digits - 1 + (" " in text) * 3)


def could_name(row: Row) -> bool:
    return not any(is_number(cell.text) and not _YEAR.fullmatch(cell.text) for cell in row)


def escaped(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def _groups(above: Row, row: Row) -> bool:
    """Whether `above` is a row of headings over groups of the columns that `row` names."""
    is_beside = _shares_a_cell(above, row) or not (above[0].text and row[0].text)
    return _has_group(above) and not _is_band(above) and is_beside


def _divides(above: Row, row: Row, below: Row) -> bool:
    """Whether `row` is a further row of the header."""
    if _is_band(row):
        return False
    if _has_group(above) and _shares_a_cell(above, row):
        return True
    is_over_values = not could_name(below) and len(texts_of(row)) > 1
    if _has_group(above):
        return could_name(row) and (is_over_values or _groups(above, row))
    return is_over_values and not row[0].text and not any(is_number(cell.text) for cell in row)


def _shares_a_cell(above: Row, row: Row) -> bool:
    return any(a is b and a.text for a, b in zip(above, row, strict=False))


def _has_group(row: Row) -> bool:
    return any(left is right and left.text for left, right in pairwise(row))


def _is_band(row: Row) -> bool:
    """Whether the row is one cell across the whole table, such as a title."""
    return len(row) > 1 and row[0] is row[-1] and bool(row[0].text)


def _row_line(row: Row) -> str:
    if _is_band(row):
        return _line([row[0].text])
    pairs = pairwise([EMPTY, *row])
    return _line(["(same)" if a is b and len(b.text) > MAX_REPEATED else b.text for a, b in pairs])


def _line(texts: Sequence[str]) -> str:
    return f"| {' | '.join(map(escaped, texts))} |"
