"""Remembers which session on an MCP server belongs to which of Relay's sessions.

An MCP session is only an id, so no connection stays open between calls. The id is in the database,
where another process finds it, and so does this one after a restart.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

import msgspec
from cachetools import TTLCache
from django.db import IntegrityError
from django.db.models import Q, QuerySet
from django.utils import timezone

from sessions_app.database import in_thread
from sessions_app.lib.shares import Shares
from skills_app.models import Connector, McpSession
from skills_app.tools.base import ToolError

IDLE = timedelta(hours=1)
MAX_PER_CONNECTOR = 1000
BATCH = 200
# A session's time of last use is written at most this often.
TOUCH_EVERY = timedelta(minutes=1)


class Handshake(msgspec.Struct, frozen=True):
    """What a later conversation with the server must know of the first."""

    version: str
    is_modern: bool  # Since 2026 the protocol has no sessions.
    has_tasks: bool
    session_id: str
    url: str = ""  # The connector's URL at that time.
    is_end_users: bool = False  # It was opened with an end user's token.


class SessionLost(ToolError):
    """The server no longer accepts a handshake. No tool call has been sent."""


class Key(NamedTuple):
    connector_id: int
    session_id: str
    owner: str

    def rows(self) -> QuerySet[McpSession]:
        return McpSession.objects.filter(**self._asdict())


_openings = Shares(1)
# Servers that keep no sessions need neither a query nor a new handshake for each call.
_sessionless: TTLCache[tuple[int, str], Handshake] = TTLCache(2000, 300)


async def resume_or_open(
    connector: Connector,
    key: Key,
    open: Callable[[], Awaitable[Handshake]],
    *,
    lost: Handshake | None = None,
) -> Handshake:
    """The key's session. `lost` is one that the server no longer knows, and is replaced.

    Parallel calls take turns here, so that they all get the same session.
    """
    server = (connector.pk, key.owner)
    if lost:
        _sessionless.pop(server, None)
    async with _openings.of(key):
        known = _sessionless.get(server) or await in_thread(_load, key)
        if known and known != lost:
            return known
        opened = await open()
        if opened.session_id:
            await in_thread(_store, connector.tenant_id, key, opened)
        else:
            _sessionless[server] = opened
        return opened


def handshake_of(row: McpSession) -> Handshake:
    return msgspec.convert(row.handshake, Handshake)


def take_idle(waiting: QuerySet) -> list[McpSession]:
    """Forget sessions that are idle or erased, except idle ones whose id is in `waiting`."""
    is_idle = Q(used_at__lt=timezone.now() - IDLE) & ~Q(session__in=waiting)
    return _take(McpSession.objects.filter(is_idle | Q(session__name=None))[:BATCH])


def take_surplus(connector: Connector) -> list[McpSession]:
    """Make room for one more session, by forgetting those that were used longest ago."""
    return _take(connector.mcp_sessions.order_by("-used_at")[MAX_PER_CONNECTOR - 1 :][:BATCH])


def _take(rows: QuerySet[McpSession]) -> list[McpSession]:
    """If several processes find a row, the one that deletes it gets it."""
    return [
        row
        for row in rows.select_related("connector__tenant")
        if McpSession.objects.filter(pk=row.pk, used_at=row.used_at).delete()[0]
    ]


def _load(key: Key) -> Handshake | None:
    if not (row := key.rows().first()):
        return None
    if row.used_at < timezone.now() - TOUCH_EVERY and not key.rows().update(used_at=timezone.now()):
        return None  # It has just been closed.
    return handshake_of(row)


def _store(tenant_id: int, key: Key, handshake: Handshake) -> None:
    values = {"handshake": msgspec.to_builtins(handshake), "used_at": timezone.now()}
    with suppress(IntegrityError):  # The connector or the session has just been deleted.
        McpSession.objects.update_or_create(values, tenant_id=tenant_id, **key._asdict())
