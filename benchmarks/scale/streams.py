"""2,000 streams open at once, with a delta a second each."""

import asyncio
from typing import NamedTuple

import psycopg

from .. import machine
from ..caller import BadReplyError, Caller
from ..figures import Figure, none_of, p99
from ..rig import Relay, Rig
from .size import Size

OPENED_PER_SECOND = 100
HELD_SECONDS = 20


class Footprint(NamedTuple):
    streams: int
    memory_mb: float
    threads: float
    connections: int


def footprint(relay: Relay, caller: Caller) -> Footprint:
    connections = 0
    if relay.rig.postgres:
        with psycopg.connect(relay.rig.postgres.url()) as database:
            query = "SELECT 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"
            connections = len(database.execute(query).fetchall()) - 1
    threads = machine.threads(relay.server.pid)
    return Footprint(caller.open_streams, relay.memory_mb(), threads, connections)


class Crowd:
    def __init__(self, caller: Caller, group: asyncio.TaskGroup, seconds: int) -> None:
        self.caller, self.group, self.seconds = caller, group, seconds
        self.size = 0
        self.failures: list[str] = []

    async def listen(self) -> None:
        try:
            await self.caller.turn([{"words": self.seconds, "delay_ms": 1000}], stream=True)
        except BadReplyError as error:
            self.failures.append(str(error))

    async def grow_to(self, size: int) -> None:
        """Opens more streams, and gives them up to ten seconds for their first deltas."""
        while self.size < size:
            self.size += 1
            self.group.create_task(self.listen())
            await asyncio.sleep(1 / OPENED_PER_SECOND)
        for _ in range(100):
            if self.caller.open_streams + len(self.failures) < size:
                await asyncio.sleep(0.1)


async def health_times(caller: Caller) -> list[float]:
    times = []
    for _ in range(200):
        times.append((await caller.fetch("GET", "/health", "")).total_ms)
        await asyncio.sleep(0.03)
    return times


async def open_streams(rig: Rig, size: Size) -> list[Figure]:
    count = size.of(2000)
    with rig.relay() as relay:
        async with relay.caller() as caller, asyncio.TaskGroup() as group:
            crowd = Crowd(caller, group, count // OPENED_PER_SECOND + HELD_SECONDS)
            await crowd.grow_to(count // 2)
            half = footprint(relay, caller)
            await crowd.grow_to(count)
            health = await health_times(caller)
            full = footprint(relay, caller)
    return [
        Figure("streams open at once", full.streams, target=("=", count)),
        none_of("streams that failed", crowd.failures),
        Figure("memory", full.memory_mb, "MB", ("<", 400)),
        growth("threads", half.threads, full.threads),
        *([growth("connections", half.connections, full.connections)] if rig.postgres else []),
        Figure("/health, p99", p99(health), "ms", ("<", 100)),
    ]


def growth(what: str, at_half: float, at_full: float) -> Figure:
    """A pool that fills on demand may still gain a few; a cost per stream would add hundreds."""
    name, note = f"{what} added by the second half of the streams", f"{at_full:.0f} in all"
    return Figure(name, at_full - at_half, target=("<=", 4), note=note)
