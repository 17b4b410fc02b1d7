"""What an event waits for: its agent's socket, earlier events of its thread, and the answer."""

import asyncio
import time
from typing import Any

from cachetools import TTLCache
from django.conf import settings

from runs_app.connected import handover, presence
from runs_app.connected.links import Address, Exchange, links
from runs_app.connected.progress import QUIET_SECONDS, Progress
from runs_app.engine.execution import draining
from runs_app.envelopes import Ending, Envelope, agent_failure
from runs_app.events import topics
from runs_app.journal import Fenced
from runs_app.models import Run
from sessions_app.database import retry_db
from sessions_app.errors import RelayError
from sessions_app.lib.bus import PROCESS, bus
from sessions_app.lib.jsontext import clean_text

BRIEF_SECONDS = 0.1
TICK_SECONDS = 0.5

# Saves a query for each of an agent's many waiting events.
_seen_elsewhere: TTLCache[Address, bool] = TTLCache(10_000, TICK_SECONDS)


def offline() -> RelayError:
    return agent_failure("AGENT_OFFLINE", "Agent not connected")


class Paused(Exception):
    """Each of the agent's open calls waits for a person, so its run needs no task."""


class Wait:
    def __init__(self, exchange: Exchange, progress: Progress) -> None:
        self._progress = progress
        self._exchange, self._address = exchange, exchange.address
        self._run = exchange.execution.run

    async def for_link(self) -> None:
        """Returns once the agent has a socket here. If it has one elsewhere, the run goes there."""
        started, seconds = time.monotonic(), BRIEF_SECONDS
        while self._address not in links.open:
            bus.publish(topics.OFFER, (*self._address, self._run.id, PROCESS))
            await self._pause(seconds)
            if _is_past_grace(started) or not await _is_online(self._address):
                raise offline()
            seconds = TICK_SECONDS

    async def for_turn(self, app: str) -> Envelope:
        while not (envelope := await retry_db(_envelope_if_next, self._run, app)):
            await self._pause(BRIEF_SECONDS)
        return envelope

    async def for_ending(self) -> Ending:
        exchange, limit = self._exchange, settings.RELAY_AGENT_TIMEOUT_SECONDS
        online_at = busy_at = time.monotonic()
        progress = self._progress
        while not await self._pause(QUIET_SECONDS if progress.all_wait else TICK_SECONDS):
            await progress.catch_up()
            if await progress.may_pause():
                raise Paused
            if progress.has_open_calls:  # The agent is waiting for Relay, and need not speak.
                busy_at = time.monotonic()
            if time.monotonic() - max(exchange.heard_at, busy_at) > limit:
                message = f"The agent said nothing for {limit:g} s."
                exchange.end(agent_failure("AGENT_TIMEOUT", message))
            elif await _is_online(self._address):
                online_at = time.monotonic()
            elif _is_past_grace(online_at) or not await retry_db(presence.exists, *self._address):
                exchange.end(offline())
        return exchange.ending.result()

    async def _pause(self, seconds: float) -> bool:
        """Returns whether the exchange has ended."""
        execution, ending = self._exchange.execution, self._exchange.ending
        if draining.is_set() and self._address not in links.open:
            await execution.commit()
            if not ending.done():
                raise Fenced  # the agent's next process will finish it
        if not ending.done():
            async with execution.interruptible():
                wakers: list[asyncio.Future[Any]] = [ending, self._progress.hint]
                await asyncio.wait(wakers, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        return ending.done()


def _envelope_if_next(run: Run, app: str) -> Envelope | None:
    """A REST session and a socket's thread of the same name are one thread to the agent."""
    envelope = Envelope.of(run)
    twin = envelope.thread if run.payload else envelope.session_name(run.agent, app)
    return None if clean_text(twin) == twin and handover.is_behind(run, twin) else envelope


def _is_past_grace(since: float) -> bool:
    return time.monotonic() - since > settings.RELAY_AGENT_GRACE_SECONDS


async def _is_online(address: Address) -> bool:
    if address in links.open or address in _seen_elsewhere:
        return True
    if await retry_db(presence.is_online_elsewhere, *address):
        _seen_elsewhere[address] = True
        return True
    return address in links.open  # The agent may have connected during the query.
