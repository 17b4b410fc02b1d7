"""Putting passages on a shelf, and so into each index."""

import numpy as np

from skills_app.knowledge.embedding.base import Vectors
from skills_app.knowledge.index import pgvector, words
from skills_app.knowledge.models import Chunk, Edition, Shelf
from skills_app.knowledge.reading import Passage


def shelf_for(tenant_id: int, collection: str, space: str, dimensions: int) -> Shelf:
    return Shelf.objects.get_or_create(
        tenant_id=tenant_id,
        collection=collection,
        space=space,
        dimensions=dimensions,
        defaults={"in_pgvector": lambda: pgvector.can_hold(dimensions)},  # type: ignore[misc]
    )[0]


def add(shelf: Shelf, edition: Edition, passages: list[Passage], vectors: Vectors) -> None:
    chunks = Chunk.objects.bulk_create(
        Chunk(
            edition=edition,
            vector=vector.astype(np.float16).tobytes(),
            terms=passage.terms,
            place=passage.place,
            text=passage.text,
        )
        for passage, vector in zip(passages, vectors, strict=True)
    )
    index(shelf, chunks, vectors)


def index(shelf: Shelf, chunks: list[Chunk], vectors: Vectors) -> None:
    words.add(shelf.pk, chunks)
    if shelf.in_pgvector:
        pgvector.add(shelf, chunks, vectors)
