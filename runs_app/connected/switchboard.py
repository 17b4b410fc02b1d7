"""Connects agents' sockets to their runs, and fetches a run from whichever process holds it."""

import asyncio
import functools
import logging
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager

from cachetools import LRUCache

from runs_app.connected import handover, presence, usage
from runs_app.connected.backlog import Backlog, Message
from runs_app.connected.handover import Claim
from runs_app.connected.links import Exchange, Link, Wire, links
from runs_app.connected.usage import Charge, Reports
from runs_app.engine.execution import draining
from runs_app.engine.worker import worker
from runs_app.envelopes import Ending, UsageReport
from runs_app.events import topics
from runs_app.store.writer import GroupCommit
from sessions_app.database import RETRY_SECONDS, in_thread, retry_db
from sessions_app.lib.background import logging_failure, repeat, spawn
from sessions_app.lib.bus import bus
from sessions_app.lib.ids import new_id
from skills_app.configuration.agent_tokens import retire_old_tokens
from skills_app.models import Agent

logger = logging.getLogger(__name__)

# Claims that failed. An agent that streams on after an event's end then costs only one query.
_failed_claims: LRUCache[Claim, bool] = LRUCache(10_000)
_handovers = GroupCommit(handover.take, lambda claim: claim.tenant_id)
_claims: dict[str, Claim] = {}  # by run id
_backlogs: dict[Claim, Backlog] = {}
_listening = ExitStack()

MAX_WAKE_SECONDS = 0.2  # A resumed run stays awake for longer than this.


class _NotRunning(Exception):
    """The run is paused, or waits for its turn after a pause."""


class AgentConnection:
    """What the consumer of one agent's socket calls."""

    def __init__(self, agent: Agent, wire: Wire) -> None:
        self._link = Link(agent, wire)

    @asynccontextmanager
    async def online(self) -> AsyncIterator[None]:
        """Tell every process that the agent is here. Enter this before accepting its socket."""
        _start()
        socket_id = new_id("socket")
        try:
            await in_thread(presence.arrive, socket_id, self._link.agent)
            yield
        finally:
            spawn(retry_db(presence.leave, socket_id))

    @contextmanager
    def taking_events(self) -> Iterator[None]:
        links.add(self._link)
        try:
            yield
        finally:
            links.remove(self._link)

    async def send(self, run_id: str, message: Message) -> None:
        """Pass on what the agent said. It never waits for a paused run, which could take long.

        That run may be behind another event of its thread, which needs this socket to be read.
        """
        if not (_backlogs and (claim := Claim(*self._link.address, run_id)) in _backlogs):
            try:
                exchange = await self._exchange_of(run_id)
            except _NotRunning:
                if (claim := Claim(*self._link.address, run_id)) not in _backlogs:
                    _backlogs[claim] = Backlog()
                    spawn(self._send_when_resumed(claim))
            else:
                return await self._pass_on(run_id, exchange, message)
        return _backlogs[claim].add(message)

    async def report(self, run_id: str, report: UsageReport) -> None:
        await self.send(run_id, await retry_db(usage.charge_for, report, self._link.address[0]))

    async def _send_when_resumed(self, claim: Claim) -> None:
        seconds = 0.01
        try:
            while True:
                try:
                    exchange = await self._exchange_of(claim.run_id)
                    break
                except _NotRunning as pause:
                    if pause.args == ("awaiting_approval",):
                        await retry_db(handover.wake, claim)
                await asyncio.sleep(seconds := min(2 * seconds, MAX_WAKE_SECONDS))
        finally:
            backlog = _backlogs.pop(claim)
        for message in backlog.messages():
            with logging_failure("Passing on an agent's frame", run_id=claim.run_id):
                await self._pass_on(claim.run_id, exchange, message)

    async def _pass_on(self, run_id: str, exchange: Exchange | None, message: Message) -> None:
        if isinstance(message, str):
            if exchange:
                exchange.say(message)
        elif isinstance(message, Charge):
            await self._charge(run_id, exchange, message)
        elif exchange and not exchange.ending.done():
            exchange.end(message)
            spawn(self._end_again_if_moved(exchange, message))

    async def _charge(self, run_id: str, exchange: Exchange | None, charge: Charge) -> None:
        if exchange and not exchange.ending.done():
            execution, seq = exchange.execution, exchange.execution.run.seq
            Reports(execution.journal, exchange.reports).add(charge, execution.catalog)
            if execution.run.seq != seq:
                exchange.begin_text(exchange.text)
                exchange.heard_at = time.monotonic()
        elif exchange and not await asyncio.shield(exchange.is_stored):
            await self.send(run_id, charge)
        else:
            await retry_db(usage.add_late, self._link.address, run_id, charge)

    async def _exchange_of(self, run_id: str) -> Exchange | None:
        """The exchange that a frame is about, unless it is not this agent's to answer."""
        link = self._link
        exchange = links.exchanges.get(run_id) or await _fetch(link, run_id)
        if exchange is None or exchange.address != link.address:
            return None
        if exchange.link is not link:
            exchange.move_to(link)
        return exchange

    async def _end_again_if_moved(self, exchange: Exchange, ending: Ending) -> None:
        """Another process may take the run before its answer is stored here."""
        if not await exchange.is_stored:
            await self.send(exchange.execution.run.id, ending)


async def _fetch(link: Link, run_id: str) -> Exchange | None:
    """Take the run from the process that has it. None if it has ended, or is another agent's."""
    claim = Claim(*link.address, run_id)
    while claim not in _failed_claims and run_id not in links.exchanges:
        if not (status := await retry_db(handover.status_of, claim)):
            _failed_claims[claim] = True
            break
        if status != "running":
            raise _NotRunning(status)
        if run_id not in worker.executions:
            _submit(claim)
        while _is_arriving(run_id):  # noqa: ASYNC110
            await asyncio.sleep(0.002)
    return links.exchanges.get(run_id)


def _is_arriving(run_id: str) -> bool:
    return (run_id in _claims or run_id in worker.executions) and run_id not in links.exchanges


def _submit(claim: Claim) -> None:
    if claim.run_id not in _claims:
        _claims[claim.run_id] = claim
        spawn(_take(claim))


async def _take(claim: Claim) -> None:
    try:
        if run := await _handovers.write(claim):
            worker.launch(run)
    except Exception as error:  # the next offer or frame claims it again
        logger.warning("An agent's run could not be taken: %s", error)
        await asyncio.sleep(RETRY_SECONDS)
    del _claims[claim.run_id]


@functools.cache
def _start() -> None:
    """Listen for offers and cancellations, once the first agent connects to this process."""
    _listening.enter_context(bus.listening(topics.OFFER, _consider))
    _listening.enter_context(bus.listening(topics.CANCEL_EVENT, _cancel_at_agent))
    spawn(repeat(_find_stranded_runs, every=1))


def _consider(offer: tuple[int, str, str, str]) -> None:
    claim = Claim(*offer)
    if (claim.tenant_id, claim.agent_id) in links.open and not draining.is_set():
        _submit(claim)


def _cancel_at_agent(cancellation: tuple[int, str, str]) -> None:
    tenant_id, agent_id, run_id = cancellation
    for link in links.open.get((tenant_id, agent_id), ()):
        link.wire.send_cancel(run_id)


async def _find_stranded_runs() -> None:
    if links.open:
        await in_thread(retire_old_tokens)
        for offer in await in_thread(handover.stranded):
            _consider(offer)
