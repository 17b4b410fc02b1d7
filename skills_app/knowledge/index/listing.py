"""What a process remembers of a shelf: its searchable chunks and, without pgvector, their vectors.

Those are rounded to a byte for each dimension, and a search compares with every one.
"""

import itertools
import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import ArrayLike, NDArray

from skills_app.knowledge.embedding.base import Vectors
from skills_app.knowledge.models import Chunk, Shelf, Status

MAX_BYTES = 256 * 2**20
ROWS_PER_READ = 1000
ROWS_PER_STEP = 512  # as floats, they stay in the processor's cache

Ids = NDArray[np.int64]


class Rows(NamedTuple):
    ids: Ids
    editions: Ids
    scales: Vectors
    codes: NDArray[np.int8]


@dataclass(frozen=True)
class Listing:
    version: int
    rows: Rows
    ids: Ids  # in order

    def searchable(self, ids: ArrayLike) -> Ids:
        asked = np.asarray(ids, np.int64)
        return asked[self.ids.take(np.searchsorted(self.ids, asked), mode="clip") == asked]

    def nearest(self, vector: Vectors, count: int) -> list[int]:
        ids, _, scales, codes = self.rows
        if len(ids) <= count:
            return ids.tolist()
        steps = (codes[at : at + ROWS_PER_STEP] for at in range(0, len(ids), ROWS_PER_STEP))
        products = np.concatenate([np.vecdot(step.astype(np.float32), vector) for step in steps])
        return ids[np.argpartition(-products * scales, count)[:count]].tolist()

    @property
    def size(self) -> int:
        """One that is too large for the cache has it to itself."""
        return min(sum(column.nbytes for column in self.rows) + self.ids.nbytes + 1000, MAX_BYTES)


_listings: LRUCache[int, Listing] = LRUCache(MAX_BYTES, lambda listing: listing.size)
_loading: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)
_lock = threading.Lock()


def listing_of(shelf: Shelf) -> Listing:
    """The shelf at its version or a later one."""
    with _lock:
        loading = _loading[shelf.pk]
    with loading:
        with _lock:
            listing = _listings.get(shelf.pk)
        if listing is None or listing.version < shelf.version:
            listing = _updated(listing.rows if listing else _rows(shelf, []), shelf)
            with _lock:
                _listings[shelf.pk] = listing
    return listing


def _updated(old: Rows, shelf: Shelf) -> Listing:
    """Only the editions that are new are read, since a ready one never changes."""
    ready = shelf.editions.filter(status=Status.READY).exclude(document=None)
    editions = np.array(ready.values_list("pk", flat=True), np.int64)
    is_kept = np.isin(old.editions, editions)
    kept = old if is_kept.all() else [column[is_kept] for column in old]
    new = _read(shelf, np.setdiff1d(editions, old.editions).tolist())
    rows = Rows(*map(np.concatenate, zip(kept, *new, strict=True)))
    return Listing(shelf.version, rows, np.sort(rows.ids))


def _read(shelf: Shelf, editions: list[int]) -> Iterator[Rows]:
    columns = ("pk", "edition") if shelf.in_pgvector else ("pk", "edition", "vector")
    for at in range(0, len(editions), ROWS_PER_READ):
        chunks = Chunk.objects.filter(edition__in=editions[at : at + ROWS_PER_READ])
        ids = iter(list(chunks.values_list("pk", flat=True)))
        while some := list(itertools.islice(ids, ROWS_PER_READ)):
            yield _rows(shelf, list(Chunk.objects.filter(pk__in=some).values_list(*columns)))


def _rows(shelf: Shelf, found: list[tuple]) -> Rows:
    ids, editions = (np.array([row[at] for row in found], np.int64) for at in (0, 1))
    halves = np.frombuffer(b"".join(vector for row in found for vector in row[2:]), np.float16)
    width = 0 if shelf.in_pgvector else shelf.dimensions
    vectors = halves.reshape(len(found), width).astype(np.float32)
    scales = np.abs(vectors).max(axis=1, initial=0) / 127
    return Rows(ids, editions, scales, np.rint(vectors / scales[:, None]).astype(np.int8))
