"""The interface that every embedder implements."""

import hashlib
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sessions_app.lib.jsontext import Json

MAX_DIMENSIONS = 8192

Vectors = NDArray[np.float32]


class EmbeddingError(Exception):
    """Embedding failed. The message is safe to show to the tenant."""

    def __init__(self, message: str, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable


class Embedder(ABC):
    # Identifies the model and its endpoint. Only vectors with the same `space` can be compared.
    space: str
    # A hash of every setting that could fix a failure, such as the key. When it changes, failed
    # documents are tried again.
    setup: str

    @abstractmethod
    def passages(self, texts: list[str]) -> Vectors:
        """A unit vector for each text. This blocks, so only background tasks call it."""

    @abstractmethod
    async def query(self, text: str) -> Vectors:
        """The unit vector of a question."""

    def understands(self, text: str) -> bool:
        """Whether the text's vector could mean anything."""
        return True

    async def test(self) -> Json:
        try:
            vector = await self.query("Does this work?")
        except EmbeddingError as error:
            return {"ok": False, "message": str(error)}
        return {"ok": True, "message": f"It works, with vectors of {len(vector):,} dimensions."}


def digest(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def unit_rows(rows: ArrayLike) -> Vectors:
    matrix = np.asarray(rows, np.float32)
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    if matrix.shape[1] > MAX_DIMENSIONS or not (np.isfinite(lengths).all() and lengths.all()):
        raise ValueError("not usable as vectors")
    return matrix / lengths
