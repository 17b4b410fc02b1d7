"""Searching a tenant's collections. NumPy and the indexes load with the first search."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, NamedTuple

from django.utils.module_loading import import_string

from sessions_app.lib.jsontext import Json
from skills_app.knowledge.metering import NO_PAYER, Payer

Mode = Literal["hybrid", "text", "vector"]


class Results(NamedTuple):
    passages: list[Json]
    # Why only the words were searched, if the question could not be embedded.
    warning: str = ""


class Exchange(NamedTuple):
    prompt: str
    answer: str


# What came before a message, with the newest first. A follow-up takes its subject from it.
Conversation = Sequence[Exchange]


async def search(
    tenant_id: int,
    collections: Sequence[str],
    query: str,
    limit: int,
    mode: Mode = "hybrid",
    payer: Payer = NO_PAYER,
    conversation: Conversation | None = None,
) -> Results:
    """The best passages. A turn gives its `conversation`, and then gets a passage for each code in
    its message, even beyond the limit.
    """
    retrieve = (
        _retrieve() if _retrieve.cache_info().currsize else await asyncio.to_thread(_retrieve)
    )
    return await retrieve(tenant_id, collections, query, limit, mode, payer, conversation)


@functools.cache
def _retrieve() -> Callable[..., Awaitable[Results]]:
    return import_string("skills_app.knowledge.retrieval.retrieve")
