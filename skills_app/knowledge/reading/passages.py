"""Cutting a file's sections into passages that are short enough to embed and to quote."""

import re
from collections.abc import Iterator
from itertools import chain, repeat, zip_longest

from semantic_text_splitter import TextSplitter

from skills_app.knowledge.identifiers import indexed_terms
from skills_app.knowledge.reading import (
    MAX_PASSAGES,
    Passage,
    Section,
    Unreadable,
    contents,
    title_of,
)

CHARACTERS = 900
OVERLAP = 120
ROW_CHARACTERS = 450
MAX_TABLE_CHARACTERS = 1000
MAX_LABEL = 200
WINDOW = 100_000

_prose = TextSplitter(CHARACTERS, OVERLAP)


def read(name: str, data: bytes) -> tuple[list[Passage], str]:
    """The passages, and a warning about what was left out. Raises Unreadable."""
    sections, warning = contents.read(name, data)
    passages: list[Passage] = []
    for section in sections:
        for passage in _cut(section, title_of(name)):
            if len(passages) == MAX_PASSAGES:
                raise Unreadable(f"The file has over {MAX_PASSAGES:,} passages. Split it up.")
            passages.append(passage)
    return passages, warning


def _cut(section: Section, title: str) -> Iterator[Passage]:
    for text in _of_table(section) if section.header else _of_prose(section.text):
        yield Passage(section.place, text, indexed_terms(title, section.place, text))


def _of_prose(text: str) -> Iterator[str]:
    for window in _windows(text):
        yield from _prose.chunks(window)


def _of_table(section: Section) -> Iterator[str]:
    """Whole rows under the header. A row that is too long for that names each of its values."""
    header, size = section.header, 0
    rows: list[str] = []
    columns = zip_longest(*map(_cells, header.split("\n")), fillvalue="")
    names = [" / ".join(filter(None, column)) for column in columns]
    is_quoted = False
    for row in section.text.split("\n"):
        if rows and size + len(row) > ROW_CHARACTERS:
            yield "\n".join([header, *rows])
            rows, size = [], 0
        if len(header) + len(row) <= MAX_TABLE_CHARACTERS:
            rows.append(row)
            size, is_quoted = size + len(row) + 1, True
        else:
            yield from _of_long_row(names, _cells(row))
    if rows:
        yield "\n".join([header, *rows])
    if not is_quoted:
        yield from _of_prose(header)


def _of_long_row(names: list[str], values: list[str]) -> Iterator[str]:
    pairs = zip(chain(names, repeat("")), values, strict=False)
    lines = [f"{name[:MAX_LABEL]}: {value}" if name else value for name, value in pairs if value]
    for at, piece in enumerate(_of_prose("\n".join(lines))):
        # The first value says which row a later piece is from.
        yield f"{lines[0][:MAX_LABEL]}\n{piece}" if at else piece


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row.removeprefix("|"))]


def _windows(text: str) -> Iterator[str]:
    """Cut long text into windows, because the splitter's time grows faster than its input."""
    start = 0
    while len(text) - start > WINDOW:
        breaks = (text.rfind(mark, start + WINDOW // 2, start + WINDOW) for mark in "\n ")
        end = next((found for found in breaks if found > 0), start + WINDOW)
        yield text[start:end]
        start = end
    yield text[start:]
