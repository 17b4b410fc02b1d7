"""How soon `serve` answers on a migrated database, and in how much memory."""

import statistics
import time

from tests.support.relay import Site

from .. import machine
from ..caller import Caller
from ..figures import Figure
from ..load import WORKLOADS
from ..rig import Rig, on_server_core
from .size import Size


async def start_once(site: Site, key: str) -> tuple[float, ...]:
    started = time.perf_counter()
    with on_server_core(site.server()) as server:
        healthy = time.perf_counter() - started, machine.memory_mb(server.pid)
        async with Caller(server.url, key) as caller:
            await caller.turn(WORKLOADS["turn"].steps)
        return *healthy, time.perf_counter() - started, machine.memory_mb(server.pid)


async def startup(rig: Rig, size: Size) -> list[Figure]:
    with rig.relay() as relay:
        relay.server.stop()
        starts = [await start_once(relay.site, relay.tenant.chat.key) for _ in range(3)]
    healthy, idle, answered, memory = map(statistics.median, zip(*starts, strict=True))
    return [
        Figure("until /health answers", healthy, "s", ("<", 3)),
        Figure("memory by then", idle, "MB", ("<", 150)),
        Figure("until a first message is answered", answered, "s", ("<", 3)),
        Figure("memory after that message", memory, "MB", ("<", 150)),
    ]
