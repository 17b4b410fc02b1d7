"""Fetching every context source side by side, and trimming what they give to a budget."""

import asyncio
import functools
import logging
import re
from typing import NamedTuple

from sessions_app.plugins import kinds_in
from skills_app.context.base import Question, Source

BUDGET_TOKENS = 8000
CHARACTERS_PER_TOKEN = 4
CUT = " [cut short]"

logger = logging.getLogger(__name__)


class Context(NamedTuple):
    sources: list[str]
    text: str
    tokens: int


async def resolve(question: Question) -> Context:
    sources = [source for source in _sources() if source.applies(question)]
    texts = await asyncio.gather(*(_fetch(source, question) for source in sources))
    room = budget = BUDGET_TOKENS * CHARACTERS_PER_TOKEN
    kept = {}
    for source, text in zip(sources, texts, strict=True):
        if text and room > len(CUT):
            kept[source.name] = text if len(text) <= room else text[: room - len(CUT)] + CUT
            room -= len(kept[source.name])
    if question.payload:  # part of the request, so it is never cut
        kept["payload"] = question.payload
        room -= len(question.payload)
    text = "\n".join(_framed(name, text) for name, text in kept.items())
    return Context(list(kept), text, -((room - budget) // CHARACTERS_PER_TOKEN))


async def _fetch(source: Source, question: Question) -> str:
    try:
        async with asyncio.timeout(source.timeout_s):
            return await source.fetch(question)
    except Exception as error:
        logger.warning("The context source %s was left out: %s", source.name, type(error).__name__)
        return ""


def _framed(name: str, text: str) -> str:
    inert = re.sub(r"<(?=\s*/?\s*context)", "&lt;", text, flags=re.IGNORECASE)
    return f'<context source="{name}">\n{inert}\n</context>'


@functools.cache
def _sources() -> list[Source]:
    kinds = kinds_in(__package__, Source)  # type: ignore[type-abstract]
    return [kind() for kind in sorted(kinds, key=lambda kind: -kind.priority)]
