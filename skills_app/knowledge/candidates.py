"""Asks the indexes for the few chunks that are worth scoring, and loads what scoring needs."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from skills_app.knowledge.embedding.base import Vectors
from skills_app.knowledge.identifiers import Identifier
from skills_app.knowledge.index import pgvector, words
from skills_app.knowledge.index.cache import Ids, cached_index
from skills_app.knowledge.models import Chunk, SearchIndex

# A word that matches this many chunks counts as common, and its matches are not all read.
MAX_MATCHES = 1000
CANDIDATES = 60  # Chunks taken by words, and as many from each index by vectors.

Group = tuple[str, ...]  # Terms that a chunk must all have.
Scores = dict[int, float]  # By chunk id.


class Holders(NamedTuple):
    """The chunks that have an identifier in one of its forms."""

    terms: Group
    ids: Ids
    is_code: bool


class Candidates:
    """One search's view of its indexes. The vector is used only for those of the same `space`."""

    def __init__(self, indexes: list[SearchIndex], space: str, vector: Vectors | None) -> None:
        loaded = [(index, cached_index(index)) for index in indexes]
        self._indexes = [(index, cached) for index, cached in loaded if len(cached.ids)]
        self._space, self._vector = space, vector
        self._size = sum(len(cached.ids) for _, cached in self._indexes)
        self._matches: dict[Group, Ids] = {}
        self._counts: Counter[Group] = Counter()
        self._common: set[Group] = set()
        self.words: dict[int, list[str]] = {}  # Those of each loaded chunk.
        self.similarities: dict[int, float] = {}

    def look_up(self, groups: Iterable[Group], limit: int = MAX_MATCHES) -> None:
        new = [group for group in dict.fromkeys(groups) if group not in self._matches]
        self._matches |= dict.fromkeys(new, np.empty(0, np.int64))
        for index, cached in self._indexes if new else ():
            for group, held in zip(new, words.matches(index.pk, new, limit), strict=True):
                if not held:
                    continue
                ids, size = cached.searchable(held), len(cached.ids)
                count = len(ids)
                if len(held) == limit:
                    self._common.add(group)
                    # Estimate the count as the geometric mean of its bounds.
                    count = math.isqrt(min(limit, size) * size)
                self._counts[group] += count
                self._matches[group] = np.concatenate([self._matches[group], ids])

    def matches(self, *terms: str) -> Ids:
        return self._matches[terms]

    def is_common(self, term: str) -> bool:
        return (term,) in self._common

    def rarity(self, *terms: str) -> float:
        return math.log((self._size + 1) / (self._counts[terms] + 0.5))

    def holders(self, identifier: Identifier) -> list[Holders]:
        """The chunks that have the identifier, with those of its closest form first."""
        tiers = [identifier.whole, *([lookup] for lookup in identifier.partial)]
        for lookups in tiers:
            self.look_up(lookup.terms for lookup in lookups)
            found = [Holders(terms, self.matches(*terms), is_code) for terms, is_code in lookups]
            if found := [each for each in found if len(each.ids)]:
                return found
        return []

    def by_words(
        self, terms: list[str], count: int = CANDIDATES, among: Ids | None = None
    ) -> list[int]:
        """The chunks that contain the most terms, with rare terms counting for more."""
        groups: list[Group] = [(term,) for term in terms]
        votes = [(self.matches(*group), self.rarity(*group)) for group in groups]
        if len(common := tuple(filter(self.is_common, terms))) > 1:
            self.look_up([common], CANDIDATES)
            votes.append((self.matches(*common), sum(map(self.rarity, common))))
        if among is not None:
            votes = [(ids[np.isin(ids, among)], weight) for ids, weight in votes] + [(among, 1)]
        if not votes:
            return []
        voted, places = np.unique(np.concatenate([ids for ids, _ in votes]), return_inverse=True)
        weights = np.concatenate([np.full(len(ids), weight) for ids, weight in votes])
        return voted[np.argsort(-np.bincount(places, weights))[:count]].tolist()

    def by_meaning(self) -> list[int]:
        ids: list[int] = []
        for index, cached in self._indexes:
            if (vector := self._vector_for(index)) is None:
                continue
            if index.in_pgvector:
                ids += pgvector.nearest(index, vector, CANDIDATES)
            else:
                ids += cached.nearest(vector, CANDIDATES)
        return ids

    def load(self, ids: Iterable[int]) -> None:
        wanted = list(set(ids))
        for index, cached in self._indexes:
            chunks = Chunk.objects.filter(pk__in=cached.searchable(wanted).tolist())
            rows = list(chunks.values_list("pk", "terms", "vector"))
            self.words |= {pk: terms.partition("\n")[0].split() for pk, terms, _ in rows}
            if rows and (vector := self._vector_for(index)) is not None:
                halves = np.frombuffer(b"".join(row[2] for row in rows), np.float16)
                found = np.vecdot(halves.reshape(len(rows), -1).astype(np.float32), vector)
                self.similarities |= zip((row[0] for row in rows), found.tolist(), strict=True)

    def _vector_for(self, index: SearchIndex) -> Vectors | None:
        vector = self._vector
        fits = vector is not None and (index.space, index.dimensions) == (self._space, len(vector))
        return vector if fits else None
