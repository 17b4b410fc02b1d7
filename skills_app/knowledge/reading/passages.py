"""Cutting a file's sections into passages that are short enough to embed and to quote."""

from collections.abc import Iterator

from semantic_text_splitter import TextSplitter

from skills_app.knowledge.reading import (
    MAX_PASSAGES,
    Passage,
    Section,
    Unreadable,
    contents,
    title_of,
)
from skills_app.knowledge.terms import terms_of

CHARACTERS = 900
OVERLAP = 120
WINDOW = 100_000

_prose, _rows = TextSplitter(CHARACTERS, OVERLAP), TextSplitter(CHARACTERS // 2)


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
    place, header = section.place, section.header
    for window in _windows(section.text):
        for piece in (_rows if header else _prose).chunks(window):
            text = f"{header}\n{piece}" if header else piece
            yield Passage(place, text, " ".join(terms_of(f"{title} {place} {text}")))


def _windows(text: str) -> Iterator[str]:
    """Cut long text into windows, because the splitter's time grows faster than its input."""
    start = 0
    while len(text) - start > WINDOW:
        breaks = (text.rfind(mark, start + WINDOW // 2, start + WINDOW) for mark in "\n ")
        end = next((found for found in breaks if found > 0), start + WINDOW)
        yield text[start:end]
        start = end
    yield text[start:]
