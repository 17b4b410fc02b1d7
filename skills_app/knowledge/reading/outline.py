"""Giving each section of a document the path of the headings above it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from skills_app.knowledge.reading import Section

# A longer heading is treated as a paragraph that was styled as one.
MAX_HEADING = 150


class Heading(NamedTuple):
    level: int
    text: str


# A string is a paragraph, and a section is a table.
Part = Heading | Section | str


def placed(parts: Iterable[Part]) -> Iterator[Section]:
    trail: list[Heading] = []
    paragraphs: list[str] = []
    is_bare = False
    for part in parts:
        if isinstance(part, Heading) and not 0 < len(part.text) <= MAX_HEADING:
            part = part.text
        if isinstance(part, str):
            paragraphs += [part] if part.strip() else []
            continue
        ends_a_branch = is_bare and isinstance(part, Heading) and part.level <= trail[-1].level
        yield _section(paragraphs, trail, ends_a_branch)
        paragraphs, is_bare = [], isinstance(part, Heading)
        if isinstance(part, Heading):
            trail = [*(each for each in trail if each.level < part.level), part]
        else:
            yield Section(part.text, _place(trail), part.header)
    yield _section(paragraphs, trail, is_bare)


def _section(paragraphs: list[str], trail: list[Heading], stands_alone: bool) -> Section:
    """A heading with no text under it becomes the text, or else no passage would contain it."""
    text = "\n\n".join(paragraphs) or (trail[-1].text if stands_alone else "")
    return Section(text, _place(trail))


def _place(trail: list[Heading]) -> str:
    return " > ".join(each.text for each in trail)
