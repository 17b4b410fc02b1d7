"""Maintenance: renewing vectors and terms, deleting withdrawn rows, and rebuilding indexes."""

from datetime import timedelta

import numpy as np
from django.db import connection
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from skills_app.knowledge import versions
from skills_app.knowledge.embedding.selection import embedder_of
from skills_app.knowledge.identifiers import indexed_terms
from skills_app.knowledge.index import pgvector, words
from skills_app.knowledge.indexing import index_chunks
from skills_app.knowledge.models import (
    TERMS_FORMAT,
    Batch,
    Chunk,
    DocumentVersion,
    File,
    Part,
    SearchIndex,
    Status,
    with_old_terms,
)
from skills_app.knowledge.reading import title_of

LONGEST_ARRIVAL = timedelta(hours=1)
CHUNKS_AT_ONCE = 500
RENEWED_AT_ONCE = 50


def renew_some(tenant_id: int) -> bool:
    embedder = embedder_of(tenant_id)
    is_stale = Q(status=Status.READY) & ~Q(index__space=embedder.space)
    may_work_now = Q(status=Status.FAILED) & ~Q(embedder__in=("", embedder.setup))
    newer = DocumentVersion.objects.filter(document=OuterRef("document"), pk__gt=OuterRef("pk"))
    latest = DocumentVersion.objects.filter(
        ~Exists(newer), tenant=tenant_id, document__isnull=False
    )
    due = list(latest.filter(is_stale | may_work_now)[:20])
    for version in due:
        with versions.brief_write():
            versions.begin_again(version)
    return bool(due) or _renew_terms(tenant_id)


def _renew_terms(tenant_id: int) -> bool:
    """Derive some outdated chunks' terms again from their text. Nothing is read or embedded."""
    version = with_old_terms().filter(tenant=tenant_id).select_related("document").first()
    if not (version and version.document and version.index_id):
        return False
    rest = version.chunks.filter(pk__gt=version.renewed_up_to).order_by("pk")
    chunks = list(rest.defer("vector")[:RENEWED_AT_ONCE])
    for chunk in chunks:
        chunk.terms = indexed_terms(title_of(version.document.name), chunk.place, chunk.text)
    if len(chunks) == RENEWED_AT_ONCE:
        progress = {"renewed_up_to": chunks[-1].pk}
    else:
        progress = {"renewed_up_to": 0, "terms_format": TERMS_FORMAT}
    with versions.brief_write():
        if versions.is_current(version):
            Chunk.objects.bulk_update(chunks, ["terms"])
            words.replace(version.index_id, chunks)
            with_old_terms().filter(pk=version.pk).update(**progress)
    return True


def sweep_some(tenant_id: int) -> bool:
    """Delete one batch of unused rows. Children go before parents, so that no cascade is large."""
    withdrawn = DocumentVersion.objects.filter(tenant=tenant_id, document=None)
    is_whole = Q(arriving_since=None) | Q(arriving_since__lt=timezone.now() - LONGEST_ARRIVAL)
    unused = File.objects.filter(is_whole, tenant=tenant_id, versions=None)
    for rows, at_once in (
        (Chunk.objects.filter(version__in=withdrawn), 100),
        (Batch.objects.filter(version__in=withdrawn), 8),
        (withdrawn, 50),
        (Part.objects.filter(file__in=unused), 2),
        (unused, 50),
    ):
        if doomed := list(rows.values_list("pk", flat=True)[:at_once]):
            with versions.brief_write():
                rows.model._default_manager.filter(pk__in=doomed).delete()
            return True
    return False


def rebuild() -> None:
    """Rebuild the word and vector indexes from the stored chunks, as a restored database needs.

    Nothing is embedded again. No server may be running on the database meanwhile.
    """
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM knowledge_words")
        if connection.vendor == "postgresql":
            cursor.execute("DROP TABLE IF EXISTS knowledge_vectors")
    for index in SearchIndex.objects.all():
        index.in_pgvector = pgvector.can_store(index.dimensions)
        index.save(update_fields=["in_pgvector"])
        _refill(index)


def _refill(index: SearchIndex) -> None:
    ids = list(Chunk.objects.filter(version__index=index).values_list("pk", flat=True))
    for at in range(0, len(ids), CHUNKS_AT_ONCE):
        chunks = list(Chunk.objects.filter(pk__in=ids[at : at + CHUNKS_AT_ONCE]).defer("text"))
        vectors = np.array([np.frombuffer(each.vector, np.float16) for each in chunks], np.float32)
        index_chunks(index, chunks, vectors)
    if index.in_pgvector:
        pgvector.build_graph_if_due(index)
