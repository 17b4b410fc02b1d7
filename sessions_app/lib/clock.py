"""The time that prompts and policies see. An eval can set it for the task that plays a case."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from django.utils import timezone

_stopped_at: ContextVar[datetime | None] = ContextVar("stopped_at", default=None)


def now() -> datetime:
    return _stopped_at.get() or timezone.now()


@contextmanager
def stopped_at(moment: datetime | None) -> Iterator[None]:
    token = _stopped_at.set(moment and moment.astimezone(UTC))
    try:
        yield
    finally:
        _stopped_at.reset(token)
