"""Tasks that outlive the request that started them."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn, TypeVar

from sessions_app.database import AWAY

T = TypeVar("T")

logger = logging.getLogger(__name__)
_tasks: set[asyncio.Task[Any]] = set()


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task that shares no context with its starter, and is not collected while it runs."""
    task = asyncio.create_task(work, context=contextvars.Context())
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


async def repeat(work: Callable[[], Awaitable[object]], *, every: float) -> NoReturn:
    """Do the work again and again, whatever becomes of one round."""
    while True:
        try:
            await work()
        except AWAY as error:
            logger.warning("Background work is waiting for the database: %s", error)
        except Exception:
            logger.exception("Background work failed")
        await asyncio.sleep(every)
