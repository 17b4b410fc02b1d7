"""Fills the collection `stock` with synthetic passages, through Relay's own indexing.

Embedding 100,000 passages would take most of an hour, so each vector is a blend of the handbook's
real ones with noise. Words follow Zipf's law, and the questions' words are among the commonest.
"""

import contextlib
import os
import sys
from collections.abc import Iterator

import django
import numpy as np
from django.db import connection, transaction

from .handbook import ANSWERS, TEXTS

PER_DOCUMENT = 100
VOCABULARY, COMMONEST, WORDS = 50_000, 3000, 90

random = np.random.default_rng(0)


def vocabulary(real: list[str]) -> np.ndarray:
    words = np.array([f"word{number}" for number in range(VOCABULARY)], object)
    words[random.choice(COMMONEST, len(real), replace=False)] = real
    return words


def texts(words: np.ndarray) -> list[str]:
    shares = 1 / np.arange(10, VOCABULARY + 10)  # the ten commonest would be stop words
    drawn = random.choice(VOCABULARY, (PER_DOCUMENT, WORDS), p=shares / shares.sum())
    return [" ".join(row) for row in words[drawn]]


def blends(real: np.ndarray) -> np.ndarray:
    weights = random.dirichlet(np.full(len(real), 0.05), PER_DOCUMENT)
    return weights @ real + random.normal(0, 0.02, (PER_DOCUMENT, real.shape[1]))


@contextlib.contextmanager
def word_index_built_last() -> Iterator[None]:
    """That is many times quicker on PostgreSQL."""
    if connection.vendor != "postgresql":
        yield
        return
    with connection.cursor() as cursor:
        [create] = cursor.execute(
            "SELECT pg_get_indexdef('knowledge_words_keys'::regclass)"
        ).fetchone()
        cursor.execute("DROP INDEX knowledge_words_keys; SET maintenance_work_mem = '512MB'")
        yield
        cursor.execute(f"{create}; ANALYZE")


def main(count: int) -> None:
    from sessions_app.models import Tenant
    from skills_app.knowledge.embedding.base import unit_rows
    from skills_app.knowledge.embedding.selection import embedder_of
    from skills_app.knowledge.index import pgvector
    from skills_app.knowledge.indexing import add_passages, index_for
    from skills_app.knowledge.models import TERMS_FORMAT, Document, File, Status
    from skills_app.knowledge.reading import Passage
    from skills_app.knowledge.terms import terms_of

    tenant = Tenant.objects.get()
    embedder, file = embedder_of(tenant.pk), File.objects.create(tenant=tenant)
    real, words = embedder.passages(TEXTS), vocabulary(sorted(set(terms_of(" ".join(ANSWERS)))))
    index = index_for(tenant.pk, "stock", embedder.space, real.shape[1])
    ready = {
        "status": Status.READY,
        "total": PER_DOCUMENT,
        "done": PER_DOCUMENT,
        "terms_format": TERMS_FORMAT,
    }
    with word_index_built_last():
        for number in range(count // PER_DOCUMENT):
            with transaction.atomic():
                document = Document.objects.create(
                    tenant=tenant, collection="stock", name=f"{number}.txt"
                )
                version = document.versions.create(tenant=tenant, file=file, index=index, **ready)
                passages = [Passage("", text, text) for text in texts(words)]
                add_passages(index, version, passages, unit_rows(blends(real)))
    if index.in_pgvector:
        pgvector.build_graph_if_due(index)
    print("pgvector" if index.in_pgvector else "memory")


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "relay_site.settings"
    django.setup()
    main(int(sys.argv[1]))
