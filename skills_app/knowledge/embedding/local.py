"""Embeddings from a model on this machine, which runs in child processes."""

import asyncio
import contextlib
import logging
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from django.conf import settings
from django.db import connection

from sessions_app.lib import jsontext
from skills_app.knowledge.embedding.base import Embedder, EmbeddingError, Vectors, digest, unit_rows
from skills_app.knowledge.embedding.model import MINILM

LAST_LATIN_LETTER = "\u024f"
# Long enough for the model's download.
TIMEOUT_S = 600
# The child inherits only the variables that Python and the download need, and no secrets.
INHERITED = ("PATH", "HOME", "LANG", "LC_", "LD_", "TMPDIR", "PYTHON", "HF_", "SSL_", "REQUESTS_")

logger = logging.getLogger(__name__)


class _Child:
    """A process that keeps the model loaded. It starts on demand, and may exit when idle."""

    def __init__(self, role: str) -> None:
        self._role, self._lock = role, threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def embed(self, model: str, texts: list[str]) -> Vectors:
        # The idle process may exit just as a request arrives, so try a second time.
        with self._lock:
            line = self._request(model, texts) or self._request(model, texts)
        if not line:
            raise EmbeddingError(f"The embedding model {model} stopped.", retryable=True)
        answer = jsontext.decode(line)
        if "error" in answer:
            logger.warning("The embedding model %s is missing: %s", model, answer["error"])
            raise EmbeddingError(
                f"The embedding model {model} could not be downloaded or loaded. "
                "The server's log has the cause."
            )
        rows = np.frombuffer(bytes.fromhex(answer["vectors"]), np.float32)
        return unit_rows(rows.reshape(len(texts), -1))

    def _request(self, model: str, texts: list[str]) -> bytes:
        process = self._process = self._process or _start(self._role, model)
        if not (line := _exchange(process, jsontext.encode(texts))):
            self._process = None
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()
        return line


def _start(role: str, model: str) -> "subprocess.Popen[bytes]":
    """Start the process.

    The sandbox would not do: it has no network settings and keeps no model.
    """
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(INHERITED) or name.upper().endswith("_PROXY")
    }
    return subprocess.Popen(
        [sys.executable, "-Pm", f"{__package__}.model", role, model, settings.RELAY_MODELS_DIR],
        env=environment | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


def _exchange(process: "subprocess.Popen[bytes]", request: bytes) -> bytes:
    assert process.stdin
    assert process.stdout
    watchdog = threading.Timer(TIMEOUT_S, process.kill)
    watchdog.daemon = True
    watchdog.start()
    try:
        process.stdin.write(request + b"\n")
        process.stdin.flush()
        line = process.stdout.readline()
    except BrokenPipeError:
        return b""
    finally:
        watchdog.cancel()
    return line if line.endswith(b"\n") else b""


# Questions have a process of their own, so that none waits behind a document.
_for_passages, _for_queries = _Child("passages"), _Child("queries")
_query_thread = ThreadPoolExecutor(1, thread_name_prefix="embedding")


class Local(Embedder):
    def __init__(self, model: str) -> None:
        self._model = model
        self.space = self.setup = digest("local", model)

    def passages(self, texts: list[str]) -> Vectors:
        connection.close()  # The wait may be long, so do not keep a database connection.
        return _for_passages.embed(self._model, texts)

    def understands(self, text: str) -> bool:
        """The default model knows only English. To it, all texts in another script look alike."""
        if self._model != MINILM or text.isascii():
            return True
        letters = [each for each in text if each.isalpha()]
        return sum(each <= LAST_LATIN_LETTER for each in letters) * 2 >= len(letters)

    async def query(self, text: str) -> Vectors:
        future = _query_thread.submit(_for_queries.embed, self._model, [text])
        return (await asyncio.wrap_future(future))[0]
