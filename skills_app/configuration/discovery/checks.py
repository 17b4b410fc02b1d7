"""Tests, refreshes and spec imports. Each has a time limit."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from sessions_app.database import Threads
from sessions_app.errors import invalid
from sessions_app.lib.background import spawn
from sessions_app.lib.shares import Shares
from skills_app.configuration.discovery.store import current, store
from skills_app.models import Connector
from skills_app.tools.base import ToolError
from skills_app.tools.connectors.base import Discovery, config_of, connector_types
from skills_app.tools.connectors.http import HttpConnector
from skills_app.tools.oauth.grants import sent_tokens
from skills_app.tools.results import head_of

TEST_SECONDS = 20
DISCOVERY_SECONDS = 60
MAX_MESSAGE_CHARACTERS = 2000
REFRESH_EVERY = timedelta(minutes=15)
REFRESHES_PER_BATCH = 50
REFRESH_GAP_SECONDS = 0.2  # The gap lets a batch of refreshes reuse a few child processes.
# The actor in the audit log when nobody asked for a refresh.
SERVER = "the connector's server"

# Storing a large spec must not take one of the threads that runs need.
_on_thread = Threads("discovery", 1)
_shares = Shares(2)

Work = Callable[[], Awaitable[str | None]]


class Outcome(NamedTuple):
    passed: bool
    message: str


async def test(connector: Connector) -> None:
    await _check(connector, lambda: config_of(connector).test(connector), TEST_SECONDS)


async def refresh(connector: Connector, *, actor: str) -> None:
    """Discover the connector's tools again. If that fails, they stay as they were."""

    async def work() -> str | None:
        found = await (config := config_of(connector)).discover(connector)
        if not found and connector.discovered_at and not connector.uploaded:
            found = Discovery([])  # Its spec's URL was removed.
        if not found:
            return None
        summary = await keep(connector, found, actor=actor)
        if isinstance(config, HttpConnector):  # A spec can be fetched while its API is down.
            try:
                await config.test(connector)
            except ToolError as error:
                raise ToolError(f"{error} {summary}") from None
        return summary

    await _check(connector, work, DISCOVERY_SECONDS)


async def find(connector: Connector) -> tuple[Discovery | None, Outcome]:
    """What the server offers, for a connector that need not be saved. Nothing is stored."""
    found = None

    async def work() -> None:
        nonlocal found
        found = await config_of(connector).discover(connector)

    outcome = await _attempt(connector, work, DISCOVERY_SECONDS)
    if outcome.passed and not found and connector.discovered_at:
        found = Discovery([])  # It no longer has a spec.
    return found, outcome


async def refresh_or_test(connector: Connector, *, actor: str) -> None:
    before = connector.checked_at
    await refresh(connector, actor=actor)
    if connector.checked_at == before:  # The connector has nothing to discover.
        await test(connector)


async def import_spec(connector: Connector, name: str, data: bytes, *, actor: str) -> Outcome:
    """An uploaded spec takes the place of an earlier one, and of `openApiUrl`.

    A file says nothing about the connector's server, so the outcome is not stored as its check.
    """
    if not isinstance(config := config_of(connector), HttpConnector):
        raise invalid("file", "Only an http connector takes an OpenAPI spec.")

    async def work() -> str:
        found = await config.read_spec(connector, data)
        return await _on_thread(store, connector, found, actor, name[:200] or "spec")

    return await _attempt(connector, work, DISCOVERY_SECONDS)


async def keep(connector: Connector, found: Discovery, *, actor: str) -> str:
    return await _on_thread(store, connector, found, actor)


async def refresh_due() -> None:
    for connector in await _on_thread(_claim_due):
        spawn(refresh(connector, actor=SERVER))
        await asyncio.sleep(REFRESH_GAP_SECONDS)


def _claim_due() -> list[Connector]:
    """If several processes find a connector due, the one that updates `checked_at` gets it."""
    now = timezone.now()
    types = [name for name, kind in connector_types().items() if kind.refreshes_itself]
    is_due = Q(checked_at=None) | Q(checked_at__lt=now - REFRESH_EVERY)
    due = Connector.objects.filter(is_due, type__in=types)
    oldest = due.select_related("tenant").order_by("checked_at")[:REFRESHES_PER_BATCH]
    return [each for each in oldest if due.filter(pk=each.pk).update(checked_at=now)]


async def _check(connector: Connector, work: Work, seconds: int) -> None:
    passed, message = await _attempt(connector, work, seconds)
    if message:
        await _on_thread(note, connector, passed, message)


async def _attempt(connector: Connector, work: Work, seconds: int) -> Outcome:
    """The connector must have its tenant loaded."""
    try:
        async with _shares.of(connector.tenant_id):
            passed, message = True, await asyncio.wait_for(work(), seconds) or ""
    except TimeoutError:
        passed, message = False, "The server took too long to answer, or its spec to be read."
    except ToolError as error:
        passed, message = False, str(error)
    secrets = (*config_of(connector).secrets, *sent_tokens(connector))
    return Outcome(passed, head_of(message, secrets, MAX_MESSAGE_CHARACTERS))


def note(connector: Connector, passed: bool, message: str) -> None:
    outcome = {"checked_at": timezone.now(), "check_passed": passed, "check_message": message}
    vars(connector).update(outcome)
    if current(connector):
        Connector.objects.filter(pk=connector.pk).update(**outcome)
