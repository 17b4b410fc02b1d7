"""Runs a search: finds the indexes, embeds the query, ranks the chunks and fetches the passages."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Sequence

from cachetools import TTLCache, cached
from django.db.models import Exists, OuterRef

from sessions_app.database import Threads
from sessions_app.lib.jsontext import Json
from sessions_app.lib.shares import Shares
from skills_app.knowledge.candidates import Candidates
from skills_app.knowledge.embedding.base import Embedder, EmbeddingError, Vectors
from skills_app.knowledge.embedding.local import Local
from skills_app.knowledge.embedding.selection import embedder_of
from skills_app.knowledge.metering import Payer
from skills_app.knowledge.models import Chunk, DocumentVersion, SearchIndex, Status
from skills_app.knowledge.query import ends_of, parse
from skills_app.knowledge.ranking import Ranked, rank
from skills_app.knowledge.scheduling import schedule
from skills_app.knowledge.search import Conversation, Mode, Results

THREADS = 3
EMBEDDING_TIMEOUT_S = 4

logger = logging.getLogger(__name__)
_on_search_thread = Threads("search", THREADS)
# One tenant's searches always leave a thread free, and keep the local model's queue short.
_shares = Shares(THREADS - 1)


async def retrieve(
    tenant_id: int,
    collections: Sequence[str],
    query: str,
    limit: int,
    mode: Mode,
    payer: Payer,
    conversation: Conversation | None,
) -> Results:
    share = _shares.of(tenant_id)
    async with share:
        indexes, embedder = await _on_search_thread(_prepare, tenant_id, collections, payer)
    if not indexes:
        return Results([])
    text, vector, warning = ends_of(query), None, ""
    if mode == "vector" or (mode == "hybrid" and embedder.understands(text)):
        vector, warning = await _embed(embedder, text, share)

    def find() -> list[Json]:
        uses_words = mode != "vector" or vector is None
        found = Candidates(indexes, embedder.space, vector)
        ranked = rank(found, parse(query if uses_words else ""), conversation or ())
        exact = 0 if conversation is None else sum(each.is_exact for each in ranked)
        return _passages(tenant_id, ranked[: max(limit, exact)])

    async with share:
        return Results(await _on_search_thread(find), warning)


def _prepare(
    tenant_id: int, collections: Sequence[str], payer: Payer
) -> tuple[list[SearchIndex], Embedder]:
    ready = DocumentVersion.objects.filter(index=OuterRef("pk"), status=Status.READY).exclude(
        document=None
    )
    indexes = list(
        SearchIndex.objects.filter(Exists(ready), tenant=tenant_id, collection__in=collections)
    )
    embedder = embedder_of(tenant_id, payer)
    if any(index.space != embedder.space for index in indexes):
        _renew(tenant_id)
    return indexes, embedder


@cached(TTLCache(1000, 600), lock=threading.Lock())
def _renew(tenant_id: int) -> None:
    """Queue reindexing. This is how documents follow a change of the operator's model."""
    schedule("renew", tenant_id)


async def _embed(
    embedder: Embedder, query: str, share: asyncio.Semaphore
) -> tuple[Vectors | None, str]:
    place = share if isinstance(embedder, Local) else contextlib.nullcontext()
    try:
        async with asyncio.timeout(EMBEDDING_TIMEOUT_S), place:
            return await embedder.query(query), ""
    except TimeoutError:
        problem = f"The question was not embedded within {EMBEDDING_TIMEOUT_S} seconds."
    except EmbeddingError as error:
        problem = str(error)
    logger.warning("A search went by words alone. %s", problem)
    return None, f"Only the words were searched. {problem}"


def _passages(tenant_id: int, ranked: list[Ranked]) -> list[Json]:
    chunks = Chunk.objects.filter(
        pk__in=[each.chunk_id for each in ranked], version__document__tenant=tenant_id
    )
    columns = {
        "document_id": "version__document",
        "document": "version__document__name",
        "collection": "version__document__collection",
        "place": "place",
        "text": "text",
    }
    rows = {pk: row for pk, *row in chunks.values_list("pk", *columns.values())}
    return [
        dict(zip(columns, rows[pk], strict=True), score=round(score, 3))
        for score, pk, _ in ranked
        if pk in rows
    ]
