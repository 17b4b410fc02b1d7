"""A page's prose and tables in reading order. A table keeps its headings on its later pages."""

from bisect import bisect
from collections.abc import Iterator
from itertools import groupby

import pypdfium2 as pdfium

from skills_app.knowledge.reading import Section, tables
from skills_app.knowledge.reading.pdf_layout import columns, fields, ruled, rules, unruled
from skills_app.knowledge.reading.pdf_layout.ruled import Span, Table
from skills_app.knowledge.reading.pdf_layout.runs import Line, lines_of, text_of
from skills_app.knowledge.reading.pdf_layout.words import PageText

# So many lines of a page's header or footer may come between two parts of one table.
MARGIN_LINES = 3


class Pages:
    """Give it the pages of one document, in order."""

    def __init__(self) -> None:
        self._open: Table | None = None  # The header of the table that ended the last page.

    def sections(self, page: pdfium.PdfPage, text: PageText, place: str) -> Iterator[Section]:
        above, self._open = self._open, None
        blocks = _with_headers(_blocks(page, text, above.columns if above else []))
        for at, block in enumerate(blocks):
            if isinstance(block, Table) and any(map(tables.texts_of, block.rows)):
                block.rows = [row for row in block.rows if tables.texts_of(row)]
                if above and at <= MARGIN_LINES and _goes_on(above, block):
                    block.rows = above.rows + block.rows
                if len(block.rows) > 1:
                    start, end = tables.header_of(block.rows)
                    is_last = at >= len(blocks) - 1 - MARGIN_LINES
                    self._open = Table(block.rows[start:end], block.columns) if is_last else None
        for is_table, found in groupby(blocks, lambda block: isinstance(block, Table)):
            group = list(found)
            if not is_table:
                yield Section(text_of(each for each in group if isinstance(each, list)), place)
            for table in (each for each in group if isinstance(each, Table)):
                yield from tables.sections(table.rows, place=place)


def _blocks(page: pdfium.PdfPage, text: PageText, known: list[Span]) -> Iterator[Line | Table]:
    horizontal, vertical = rules.rules_of(page, text)
    runs = text.runs([(rule.at, rule.start, rule.at, rule.end) for rule in vertical])
    runs += list(fields.filled_in(page, text, runs))
    runs, drawn = ruled.extract(runs, horizontal, vertical)
    for region in columns.regions(lines_of(run for run in runs if run.is_upright)):
        for block in unruled.blocks(region, known):
            if isinstance(block, Table):
                yield block
                continue
            if line := [run for run in block if run not in drawn]:
                yield line
            yield from (drawn[run] for run in block if run in drawn)
    if turned := [run for run in runs if not run.is_upright]:
        yield turned


def _with_headers(blocks: Iterator[Line | Table]) -> list[Line | Table]:
    """Where only a table's header is ruled, join that to the rows under it."""
    joined: list[Line | Table] = []
    for block in blocks:
        above = joined[-1] if joined else None
        if isinstance(above, Table) and isinstance(block, Table) and _is_header_of(above, block):
            starts = [left for left, _ in above.columns]
            over = [max(bisect(starts, sum(span) / 2) - 1, 0) for span in block.columns]
            if all(
                cell in (row[at] for at in over) for row in above.rows for cell in row if cell.text
            ):
                block.rows[:0] = [[row[at] for at in over] for row in above.rows]
                joined.pop()
        joined.append(block)
    return joined


def _is_header_of(above: Table, table: Table) -> bool:
    is_names = len(above.rows) <= tables.MAX_HEADER_ROWS and all(map(tables.could_name, above.rows))
    return is_names and not tables.could_name(table.rows[0])


def _goes_on(above: Table, table: Table) -> bool:
    """Whether the table has the columns of the one above, and no header of its own."""
    pairs = zip(above.columns, table.columns, strict=False)
    if len(above.columns) != len(table.columns) or any(abs(a[0] - b[0]) > 5 for a, b in pairs):
        return False
    start, _ = tables.header_of(table.rows)
    first, rest = table.rows[start], table.rows[start + 1 :]
    if any(tables.texts_of(first) == tables.texts_of(row) for row in above.rows):
        return False
    return not tables.could_name(first) or all(map(tables.could_name, rest))
