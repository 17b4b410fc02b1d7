"""Connects agents' sockets to their runs, and fetches a run from whichever process holds it."""

import asyncio
import functools
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress

from cachetools import LRUCache

from runs_app import topics
from runs_app.engine.links import Ending, Exchange, Link, Wire, links
from runs_app.engine.worker import worker
from runs_app.store import handover, presence
from runs_app.store.writer import on_writer
from sessions_app.background import repeat, spawn
from sessions_app.bus import bus
from sessions_app.database import AWAY, in_thread
from sessions_app.ids import new_id
from skills_app.agent_tokens import retire_old_tokens
from skills_app.models import Agent

RETRY_SECONDS = 0.25

# So that an agent that talks on about a finished event costs one query, not one per token.
_not_theirs: LRUCache[tuple[int, str], bool] = LRUCache(10_000)
_taking: dict[str, asyncio.Task[None]] = {}
_listening = ExitStack()


@asynccontextmanager
async def present(agent: Agent) -> AsyncIterator[None]:
    """Tell every process that the agent is here. Do so before the agent can think it is."""
    _start()
    socket_id = new_id("socket")
    try:
        await in_thread(presence.arrive, socket_id, agent)
        yield
    finally:
        spawn(_leave(socket_id))


@contextmanager
def open_link(agent: Agent, wire: Wire) -> Iterator[Link]:
    links.add(link := Link(agent, wire))
    try:
        yield link
    finally:
        links.remove(link)


async def exchange_of(link: Link, run_id: str) -> Exchange | None:
    """The event that the agent speaks of, unless it is not this agent's to answer."""
    exchange = links.exchanges.get(run_id) or await _fetch(link, run_id)
    if exchange is None or exchange.address != link.address:
        return None
    if exchange.link is not link:
        exchange.move_to(link)
    return exchange


async def end(link: Link, run_id: str, ending: Ending) -> None:
    if (exchange := await exchange_of(link, run_id)) and not exchange.ending.done():
        exchange.end(ending)
        spawn(_see_stored(link, exchange, ending))


async def _see_stored(link: Link, exchange: Exchange, ending: Ending) -> None:
    """Another process may have taken the run a moment before its answer came here."""
    if not await exchange.is_stored:
        await end(link, exchange.execution.run.id, ending)


async def _fetch(link: Link, run_id: str) -> Exchange | None:
    while (link.agent.pk, run_id) not in _not_theirs:
        try:
            if not await in_thread(handover.awaits_answer, link.agent, run_id):
                _not_theirs[link.agent.pk, run_id] = True
            elif run_id not in worker.executions:
                await asyncio.shield(_take(link.agent, run_id, None))
        except AWAY:
            await asyncio.sleep(RETRY_SECONDS)
            continue
        if exchange := await _once_listening(link, run_id):
            return exchange
    return None


async def _once_listening(link: Link, run_id: str) -> Exchange | None:
    while run_id in worker.executions and (link.agent.pk, run_id) not in _not_theirs:
        if exchange := links.exchanges.get(run_id):
            return exchange
        await asyncio.sleep(0.002)
    return None


def _take(agent: Agent, run_id: str, offered_by: str | None) -> asyncio.Task[None]:
    async def take() -> None:
        try:
            if run := await on_writer(handover.take, agent, run_id, offered_by):
                worker.launch(run)
        except AWAY:
            await asyncio.sleep(RETRY_SECONDS)  # the next offer or frame tries again
        finally:
            del _taking[run_id]

    if run_id not in _taking:
        _taking[run_id] = spawn(take())
    return _taking[run_id]


@functools.cache
def _start() -> None:
    """A process that no agent has dialled does none of this."""
    _listening.enter_context(bus.listening(topics.OFFER, _consider))
    _listening.enter_context(bus.listening(topics.CALL_OFF, _call_off))
    spawn(repeat(_survey, every=1))


def _consider(offer: tuple[int, str, str, str]) -> None:
    tenant_id, agent_id, run_id, process = offer
    if (own := links.open.get((tenant_id, agent_id))) and not links.is_draining:
        _take(own[0].agent, run_id, process)


def _call_off(notice: tuple[int, str, str]) -> None:
    tenant_id, agent_id, run_id = notice
    for link in links.open.get((tenant_id, agent_id), ()):
        link.wire.send_cancel(run_id)


async def _survey() -> None:
    if links.open:
        await in_thread(retire_old_tokens)
        for offer in await in_thread(handover.stranded):
            _consider(offer)


async def _leave(socket_id: str) -> None:
    while True:
        with suppress(*AWAY):
            return await in_thread(presence.leave, socket_id)
        await asyncio.sleep(RETRY_SECONDS)
