"""Running synchronous database work from the event loop, on a fixed set of threads."""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from django.db import InterfaceError, InternalError, OperationalError, connection

T = TypeVar("T")

# The failures that are about the database, not the statement, and that may pass.
AWAY = (OperationalError, InterfaceError, InternalError)
RETRY_SECONDS = 0.25

_outages = 0
_thread = threading.local()


class Threads:
    """A pool whose threads each keep one connection open."""

    def __init__(self, name: str, count: int) -> None:
        self._executor = ThreadPoolExecutor(count, thread_name_prefix=name)

    def __call__(self, work: Callable[..., T], *args: Any) -> asyncio.Future[T]:
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()  # for the log's ids
        return loop.run_in_executor(self._executor, context.run, connected, work, *args)


def connected(work: Callable[..., T], *args: Any) -> T:
    """Do the work on this thread's connection, which is renewed if any thread saw an outage."""
    if getattr(_thread, "outages", 0) != _outages:
        _thread.outages = _outages
        connection.close()
    try:
        return work(*args)
    except AWAY:
        note_outage()
        raise


def note_outage() -> None:
    global _outages
    _outages += 1


in_thread = Threads("database", 4)


async def patiently(work: Callable[..., T], *args: Any) -> T:
    """Do the work in a thread, waiting out an outage."""
    return await through_outage(in_thread, work, *args)


async def through_outage(attempt: Callable[..., Awaitable[T]], *args: Any) -> T:
    while True:
        with suppress(*AWAY):
            return await attempt(*args)
        await asyncio.sleep(RETRY_SECONDS)
