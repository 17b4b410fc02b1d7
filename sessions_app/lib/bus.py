"""Publish and subscribe within one process and, in batches through Redis, between processes.

Delivery is best effort. Whatever must not be missed is also in the database, which listeners poll.
"""

import asyncio
import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import transaction

from sessions_app.lib import jsontext
from sessions_app.lib.background import repeat, spawn
from sessions_app.lib.ids import new_id

Listener = Callable[[Any], object]

PROCESS = new_id("process")
GROUP = "bus"
BATCH_SECONDS = 0.004
MAX_WAITING = 100_000

logger = logging.getLogger(__name__)


class Bus:
    def __init__(self) -> None:
        self._listeners: dict[str, list[Listener]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._outbox: list[tuple[str, Any]] = []
        self._has_mail = asyncio.Event()
        self._layer: Any = None

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        if settings.REDIS_URL:
            self._layer = get_channel_layer()
            spawn(self._send_batches())
            spawn(repeat(self._receive_batches, every=1))

    @contextmanager
    def listening(self, topic: str, listener: Listener) -> Iterator[None]:
        """Call the listener, on the event loop, with each payload. It must not block."""
        self._listeners[topic] = [*self._listeners.get(topic, ()), listener]
        try:
            yield
        finally:
            self._listeners[topic] = rest = self._listeners[topic].copy()
            rest.remove(listener)
            if not rest:
                del self._listeners[topic]

    def has_listeners(self, topic: str) -> bool:
        """Whether anything in this process listens to the topic."""
        return topic in self._listeners

    def publish(self, topic: str, payload: Any = None) -> None:
        """Publish to every process. Call this on the event loop, with a JSON payload."""
        self._deliver(topic, payload)
        if self._layer and len(self._outbox) < MAX_WAITING:
            self._outbox.append((topic, payload))
            self._has_mail.set()

    def publish_on_commit(self, topic: str, payload: Any = None) -> None:
        """Like `publish`, but from a thread, once its transaction has committed."""
        if self._loop:
            transaction.on_commit(
                functools.partial(self._loop.call_soon_threadsafe, self.publish, topic, payload)
            )

    async def ping(self) -> None:
        """Raises if Redis is in use and cannot be reached."""
        if self._layer:
            await self._layer.send("nobody", {})

    def _deliver(self, topic: str, payload: Any) -> None:
        for listener in self._listeners.get(topic, ()):
            try:
                listener(payload)
            except Exception:
                logger.exception("A listener failed")

    async def _send_batches(self) -> NoReturn:
        while True:
            await self._has_mail.wait()
            self._has_mail.clear()
            batch, self._outbox = self._outbox, []
            try:
                await self._layer.group_send(
                    GROUP, {"from": PROCESS, "batch": jsontext.encode(batch)}
                )
            except Exception as error:
                logger.warning("Redis is unavailable, so other processes will poll: %s", error)
                await asyncio.sleep(0.5)
            await asyncio.sleep(BATCH_SECONDS)

    async def _receive_batches(self) -> NoReturn:
        channel = await self._layer.new_channel()
        await self._layer.group_add(GROUP, channel)
        while True:
            message = await self._layer.receive(channel)
            if message["from"] != PROCESS:
                for topic, payload in jsontext.decode(message["batch"]):
                    self._deliver(topic, payload)


bus = Bus()
