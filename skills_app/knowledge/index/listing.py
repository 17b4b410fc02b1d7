"""What a process remembers of a shelf: its searchable chunks, and the signs of their vectors.

Without pgvector, the signs find the near neighbours, at 48 bytes a chunk for the default model.
"""

import threading
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache
from numpy.typing import ArrayLike, NDArray

from skills_app.knowledge.embedding.base import Vectors
from skills_app.knowledge.models import Chunk, Shelf, Status

MAX_BYTES = 256 * 2**20
EDITIONS_PER_QUERY = 500

Ids = NDArray[np.int64]


@dataclass(frozen=True)
class Listing:
    version: int
    ids: Ids  # in order
    editions: Ids
    signs: NDArray[np.uint64]  # a row for each 64 dimensions, and a column for each chunk

    def searchable(self, ids: ArrayLike) -> Ids:
        asked = np.asarray(ids, np.int64)
        return asked[self.ids.take(np.searchsorted(self.ids, asked), mode="clip") == asked]

    def nearest(self, vector: Vectors, count: int) -> list[int]:
        """The chunks whose signs differ least from the vector's. Its larger half counts thrice."""
        if len(self.ids) <= count:
            return self.ids.tolist()
        larger = np.abs(vector) - np.median(np.abs(vector))
        words, masks = (np.frombuffer(signs_of(each), np.uint64) for each in (vector, larger))
        distances = np.zeros(len(self.ids), np.uint16)
        for row, word, mask in zip(self.signs, words, masks, strict=True):
            differing = row ^ word
            distances += np.bitwise_count(differing) + 2 * np.bitwise_count(differing & mask)
        return self.ids[np.argpartition(distances, count)[:count]].tolist()

    @property
    def size(self) -> int:
        return min(self.ids.nbytes * 2 + self.signs.nbytes + 1000, MAX_BYTES)


_listings: LRUCache[int, Listing] = LRUCache(MAX_BYTES, lambda listing: listing.size)
_loading: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)
_lock = threading.Lock()


def signs_of(vector: Vectors) -> bytes:
    packed = np.packbits(vector > 0).tobytes()
    return packed + bytes(-len(packed) % 8)


def listing_of(shelf: Shelf) -> Listing:
    """The shelf at its version or a later one."""
    with _lock:
        loading = _loading[shelf.pk]
    with loading:
        with _lock:
            listing = _listings.get(shelf.pk)
        if listing is None or listing.version < shelf.version:
            listing = _updated(listing or _listing(shelf, []), shelf)
            with _lock:
                _listings[shelf.pk] = listing
    return listing


def _updated(old: Listing, shelf: Shelf) -> Listing:
    """Only the editions that are new are read, since a ready one never changes."""
    ready = shelf.editions.filter(status=Status.READY).exclude(document=None)
    editions = np.array(ready.values_list("pk", flat=True), np.int64)
    kept, new = np.isin(old.editions, editions), np.setdiff1d(editions, old.editions).tolist()
    parts = [Listing(0, old.ids[kept], old.editions[kept], old.signs[:, kept])]
    for at in range(0, len(new), EDITIONS_PER_QUERY):
        chunks = Chunk.objects.filter(edition__in=new[at : at + EDITIONS_PER_QUERY])
        parts.append(_listing(shelf, list(chunks.values_list("pk", "edition", "signs"))))
    ids = np.concatenate([part.ids for part in parts])
    order = np.argsort(ids, kind="stable")
    return Listing(
        shelf.version,
        ids[order],
        np.concatenate([part.editions for part in parts])[order],
        np.concatenate([part.signs for part in parts], axis=1).take(order, axis=1),
    )


def _listing(shelf: Shelf, rows: list[tuple[int, int, bytes]]) -> Listing:
    width = 0 if shelf.in_pgvector else -(-shelf.dimensions // 64)
    ids, editions, signs = zip(*rows, strict=True) if rows else ((), (), ())
    matrix = np.frombuffer(b"".join(signs), np.uint64).reshape(len(rows), width).T
    return Listing(0, np.array(ids, np.int64), np.array(editions, np.int64), matrix)
