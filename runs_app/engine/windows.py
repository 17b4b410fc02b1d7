"""Fetching the part of a transcript that the model still sees, from memory where that is exact."""

from collections.abc import Callable
from contextlib import suppress

import msgspec
from cachetools import TTLCache

from runs_app.store.admission import Mark
from sessions_app import bulk, jsontext
from sessions_app.database import patiently
from sessions_app.jsontext import Json

KEPT_BYTES = 2**24
KEPT_SECONDS = 600
LINE_OVERHEAD_BYTES = 1000
PARSED_JSON_FACTOR = 25  # the most that a tool call's input grows by in memory


class Line(msgspec.Struct, gc=False):
    """A `Message` in memory. A turn reads hundreds, and model instances would triple its cost."""

    content: list[Json]
    owed: list[str] | None
    position: int
    kind: str
    run_id: str
    context: str
    size: int
    signed_for: str
    window_start: int


Window = list[Line]

_LINES = f"SELECT {', '.join(Line.__struct_fields__)} FROM sessions_app_message"
_LAST = f"{_LINES} WHERE session_id = %s ORDER BY position DESC LIMIT 1"
_WINDOW = f"""
    {_LINES} WHERE session_id = %s AND position >= (
        SELECT window_start FROM sessions_app_message
        WHERE session_id = %s ORDER BY position DESC LIMIT 1
    ) ORDER BY position
"""


def load_window(session_id: str) -> Window:
    """The messages that no summary stands in for."""
    return _load(_WINDOW, session_id, session_id)


def load_last(session_id: str) -> Window:
    """Enough of a window to add to, but not to show a model."""
    return _load(_LAST, session_id)


def _load(sql: str, *params: str) -> Window:
    return [
        Line(jsontext.decode(content), owed and jsontext.decode(owed), *rest)
        for content, owed, *rest in bulk.select(sql, *params)
    ]


def _bytes_of(window: Window) -> int:
    sizes = [line.size * PARSED_JSON_FACTOR if line.owed else line.size for line in window]
    return sum(sizes) + len(window) * LINE_OVERHEAD_BYTES


_kept: TTLCache[tuple[str, Mark], Window] = TTLCache(KEPT_BYTES, KEPT_SECONDS, getsizeof=_bytes_of)


async def take(session_id: str, mark: Mark | None, load: Callable[[str], Window]) -> Window:
    """The window, for the session's running run to add to."""
    if mark and not mark.length:
        return []
    return (mark and _kept.pop((session_id, mark), None)) or await patiently(load, session_id)


def keep(session_id: str, mark: Mark | None, window: Window) -> None:
    """Give back a window that was taken at this mark, once all of it is committed."""
    if mark and window:
        with suppress(ValueError):  # it is larger than the cache
            _kept[session_id, Mark(mark.trims, window[-1].position + 1)] = window


async def forget_old() -> None:
    """The cache itself would hold on to them, erased or not, until its next use."""
    _kept.expire()
