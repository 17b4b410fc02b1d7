"""Fetches the context sources concurrently, and trims their text to a token budget."""

import asyncio
import functools
import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from sessions_app.lib.jsontext import Json
from sessions_app.lib.plugins import kinds_in
from skills_app.context.base import Excerpt, Question, Source
from skills_app.context.markers import framed
from skills_app.context.profile import UserProfile

BUDGET_TOKENS = 8000
CHARACTERS_PER_TOKEN = 4
CUT = " [cut short]"

logger = logging.getLogger(__name__)
_given: ContextVar[dict[str, str] | None] = ContextVar("given", default=None)


class Context(NamedTuple):
    sources: list[str]
    text: str
    tokens: int
    documents: list[Json]
    passages: list[Json]
    profile: str  # the end user's whole profile as JSON, if there is one


@contextmanager
def answering_from(texts: dict[str, str]) -> Iterator[None]:
    """In this task, each source gives the text under its name and fetches nothing."""
    token = _given.set(texts)
    try:
        yield
    finally:
        _given.reset(token)


async def resolve(question: Question, max_tokens: int = BUDGET_TOKENS) -> Context:
    sources = [source for source in _sources() if source.applies(question)]
    answers = await asyncio.gather(*(_fetch(source, question) for source in sources))
    remaining = budget = min(max_tokens, BUDGET_TOKENS) * CHARACTERS_PER_TOKEN
    kept, quoted, profile = {}, [], ""
    for source, answer in zip(sources, answers, strict=True):
        if isinstance(source, UserProfile):
            profile = str(answer)
        text, excerpts = _fitted(answer, remaining)
        if text:
            kept[source.name] = text
            remaining -= len(text)
            quoted += excerpts
    if question.payload:  # The payload is part of the request, so it is never cut.
        kept["payload"] = question.payload
        remaining -= len(question.payload)
    elsewhere = [source.name for source in sources if source.is_in_system_prompt]
    text = "\n".join(framed(name, text) for name, text in kept.items() if name not in elsewhere)
    tokens = -((remaining - budget) // CHARACTERS_PER_TOKEN)
    return Context(
        list(kept), text, tokens, _documents(quoted), list(map(_passage, quoted)), profile
    )


def _fitted(answer: str | list[Excerpt], remaining: int) -> tuple[str, list[Excerpt]]:
    if isinstance(answer, list):
        ends = itertools.accumulate(len(excerpt.text) + 2 for excerpt in answer)
        excerpts = [excerpt for excerpt, end in zip(answer, ends, strict=True) if end <= remaining]
        return "\n\n".join(excerpt.text for excerpt in excerpts), excerpts
    if len(answer) <= remaining:
        return answer, []
    return (answer[: remaining - len(CUT)] + CUT if remaining > len(CUT) else ""), []


def _documents(excerpts: list[Excerpt]) -> list[Json]:
    documents: dict[object, Json] = {}
    for _, document, place, _ in excerpts:
        places = documents.setdefault(document["id"], document | {"places": []})["places"]
        if place and place not in places:
            places.append(place)
    return list(documents.values())


def _passage(excerpt: Excerpt) -> Json:
    """The excerpt with the fields that the search tool gives a passage."""
    id = excerpt.document["id"]
    return {
        "document_id": id,
        "document": str(excerpt.document.get("name", id)),
        "place": excerpt.place,
        "text": excerpt.passage or excerpt.text,
    }


async def _fetch(source: Source, question: Question) -> str | list[Excerpt]:
    if (given := _given.get()) is not None and not source.is_in_system_prompt:
        return given.get(source.name, "")
    try:
        async with asyncio.timeout(source.timeout_s):
            return await source.fetch(question)
    except Exception as error:
        logger.warning("The context source %s was left out: %s", source.name, type(error).__name__)
        return ""


@functools.cache
def _sources() -> list[Source]:
    kinds = kinds_in(__package__, Source)  # type: ignore[type-abstract]
    return [kind() for kind in sorted(kinds, key=lambda kind: -kind.priority)]
