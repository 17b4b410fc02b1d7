"""Spreadsheets saved as text. Values stay as they were typed, under their columns' names."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator

from skills_app.knowledge.reading import Section, table
from skills_app.knowledge.reading.tables import SAMPLE_ROWS, escaped, first_full
from skills_app.knowledge.reading.text import decoded

DELIMITERS = "\t;,|"
SAMPLE_CHARACTERS = 100_000

_EXCELS_HINT = re.compile(r"\Asep=.\s*\n")
csv.field_size_limit(2**31 - 1)


def sections(data: bytes) -> Iterator[Section]:
    text = _EXCELS_HINT.sub("", decoded(data))
    delimiter = max(DELIMITERS, key=lambda each: _regularity(text[:SAMPLE_CHARACTERS], each))
    return tabulated(text, delimiter)


def tabulated(text: str, delimiter: str) -> Iterator[Section]:
    if rows := list(_rows(text, delimiter)):
        start, end = _header_of(rows)
        lines = [" | ".join(row) for row in rows]
        yield Section("\n".join(lines[:start]))
        yield table(["\n".join(lines[start:end]), *lines[end:]])


def _header_of(rows: list[list[str]]) -> tuple[int, int]:
    """The range of the header rows. Titles and notes above them fill fewer cells than data rows."""
    start = first_full([sum(map(bool, row)) for row in rows[:SAMPLE_ROWS]])
    # A row with gaps, left by merged cells, names groups of columns. The next row names each one.
    names_groups = "" in rows[start][1:] and any(map(_could_name, rows[start + 1 : start + 2]))
    return start, start + (2 if names_groups else 1)


def _could_name(row: list[str]) -> bool:
    return all(any(map(str.isalpha, cell)) for cell in row)


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    for row in csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
    ):
        cells = [escaped(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield cells


def _regularity(sample: str, delimiter: str) -> int:
    """How many rows agree on a number of columns."""
    rows = csv.reader(io.StringIO(sample, newline=""), delimiter=delimiter, skipinitialspace=True)
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
