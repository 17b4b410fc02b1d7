"""Finds the chunks that contain a word: with FTS5 on SQLite, and a GIN index on PostgreSQL.

A word's key is a hash of the word and its index, so a search never reads another collection's
entries.
"""

import hashlib
from collections.abc import Iterable, Sequence

from django.db import connection

from skills_app.knowledge.models import Chunk

_POSTGRES = {
    "add": "INSERT INTO knowledge_words (id, keys) VALUES (%s, %s::bigint[])",
    "replace": "UPDATE knowledge_words SET keys = %s::bigint[] WHERE id = %s",
    # The keys come through `unnest`, so the planner cannot see them and choose a full scan.
    "find": """SELECT ARRAY(SELECT id FROM knowledge_words WHERE keys @> wanted::bigint[] LIMIT %s)
               FROM unnest(%s::text[]) WITH ORDINALITY AS asked (wanted, number) ORDER BY number""",
}
_SQLITE = {
    "add": "INSERT INTO knowledge_words (rowid, keys) VALUES (%s, %s)",
    "replace": "UPDATE knowledge_words SET keys = %s WHERE rowid = %s",
    "find": "SELECT rowid FROM knowledge_words WHERE knowledge_words MATCH %s LIMIT %s",
}


def add(index_id: int, chunks: list[Chunk]) -> None:
    statements = _POSTGRES if connection.vendor == "postgresql" else _SQLITE
    with connection.cursor() as cursor:
        rows = [(chunk.pk, _entry(index_id, chunk.terms.split())) for chunk in chunks]
        cursor.executemany(statements["add"], rows)


def replace(index_id: int, chunks: list[Chunk]) -> None:
    statements = _POSTGRES if connection.vendor == "postgresql" else _SQLITE
    with connection.cursor() as cursor:
        rows = [(_entry(index_id, chunk.terms.split()), chunk.pk) for chunk in chunks]
        cursor.executemany(statements["replace"], rows)


def matches(index_id: int, groups: Sequence[Sequence[str]], limit: int) -> list[list[int]]:
    """For each group of terms, up to `limit` chunks that contain them all."""
    entries = [_entry(index_id, group) for group in groups]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            return [ids for (ids,) in cursor.execute(_POSTGRES["find"], [limit, entries])]
        return [[pk for (pk,) in cursor.execute(_SQLITE["find"], [e, limit])] for e in entries]


def _entry(index_id: int, terms: Iterable[str]) -> str:
    """The terms' keys, as the database takes them."""
    keys = [_key(index_id, term) for term in set(terms)]
    return f"{{{','.join(keys)}}}" if connection.vendor == "postgresql" else " ".join(keys)


def _key(index_id: int, term: str) -> str:
    hashed = hashlib.blake2b(f"{index_id} {term}".encode(), digest_size=8).digest()
    return str(int.from_bytes(hashed) >> 1)
