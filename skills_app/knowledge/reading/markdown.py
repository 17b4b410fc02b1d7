"""Markdown, cut at its headings and around its tables. HTML is read through it."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from skills_app.knowledge.reading import Section, table
from skills_app.knowledge.reading.outline import Heading, Part, placed
from skills_app.knowledge.reading.text import decoded

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?)\n---[ \t]*\n", re.DOTALL)
_parser = MarkdownIt().enable("table").disable("inline")


def sections(data: bytes) -> Iterator[Section]:
    return outlined(decoded(data))


def outlined(text: str) -> Iterator[Section]:
    # Remove the dashes around front matter, which would otherwise parse as a heading.
    return placed(_parts(_FRONT_MATTER.sub(r"\1\n\n", re.sub(r"\r\n?", "\n", text))))


def _parts(text: str) -> Iterator[Part]:
    lines, tokens = text.split("\n"), _parser.parse(text)
    at = 0
    for index, token in enumerate(tokens):
        if token.level or not token.map or token.type not in ("heading_open", "table_open"):
            continue
        start, end = token.map
        yield "\n".join(lines[at:start]).strip()
        at = end
        if token.type == "heading_open":
            yield Heading(int(token.tag[1]), tokens[index + 1].content)
        else:
            yield table([re.sub(" +", " ", row) for row in [lines[start], *lines[start + 2 : end]]])
    yield "\n".join(lines[at:]).strip()
