"""Making the indexes anew from the stored chunks, as a restored database needs."""

import numpy as np
from django.db import connection

from skills_app.knowledge.index import pgvector, shelving
from skills_app.knowledge.models import Chunk, Shelf

CHUNKS_AT_ONCE = 500


def rebuild() -> None:
    """Nothing is embedded again. No server may be running on the database meanwhile."""
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM knowledge_words")
        if connection.vendor == "postgresql":
            cursor.execute("DROP TABLE IF EXISTS knowledge_vectors")
    for shelf in Shelf.objects.all():
        shelf.in_pgvector = pgvector.can_hold(shelf.dimensions)
        shelf.save(update_fields=["in_pgvector"])
        _refill(shelf)


def _refill(shelf: Shelf) -> None:
    ids = list(Chunk.objects.filter(edition__shelf=shelf).values_list("pk", flat=True))
    for at in range(0, len(ids), CHUNKS_AT_ONCE):
        chunks = list(Chunk.objects.filter(pk__in=ids[at : at + CHUNKS_AT_ONCE]).defer("text"))
        vectors = np.array([np.frombuffer(each.vector, np.float16) for each in chunks], np.float32)
        shelving.index(shelf, chunks, vectors)
    if shelf.in_pgvector:
        pgvector.build_graph_if_due(shelf)
