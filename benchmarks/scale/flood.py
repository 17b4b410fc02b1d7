"""A quiet tenant's latency while another tenant floods the server past its rate limit."""

import asyncio
import statistics
import time

from ..caller import BadReplyError, Caller
from ..figures import Figure, number, p99
from ..load import WORKLOADS
from ..rig import Rig
from .size import Size

STEPS = WORKLOADS["turn"].steps
FLOODERS = 16


class Flood:
    """Clients that send again at once, whatever the answer."""

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.refused = 0
        self.past_limit = asyncio.Event()
        self.over = False

    async def send_without_pause(self) -> None:
        while not self.over:
            try:
                await self.caller.turn(STEPS)
            except BadReplyError as error:
                if error.status != 429:
                    raise
                self.refused += 1
                self.past_limit.set()


async def quiet_times(caller: Caller, count: int) -> list[float]:
    times = []
    for _ in range(count):
        times.append((await caller.turn(STEPS)).total_ms)
        await asyncio.sleep(0.05)
    return times


async def flooded_neighbour(rig: Rig, size: Size) -> list[Figure]:
    count = size.of(250)  # twice this stays within the quiet tenant's own default limit
    with rig.relay(limits={}) as relay:
        noisy = relay.add_tenant(relay.site.create_tenant("noisy"))
        async with relay.caller() as quiet, Caller(noisy.url, noisy.chat.key) as flooder:
            await quiet_times(quiet, 10)
            idle, flood = await quiet_times(quiet, count), Flood(flooder)
            async with asyncio.TaskGroup() as group:
                for _ in range(FLOODERS):
                    group.create_task(flood.send_without_pause())
                await asyncio.wait_for(flood.past_limit.wait(), 120)
                started = time.perf_counter()
                beside = await quiet_times(quiet, count)
                refusal_rate, flood.over = flood.refused / (time.perf_counter() - started), True
    return [
        Figure("the flood's requests refused per second", refusal_rate),
        slowdown("median", statistics.median(idle), statistics.median(beside), None),
        slowdown("p99", p99(idle), p99(beside), ("<=", 2)),
    ]


def slowdown(what: str, idle: float, flooded: float, target: tuple[str, float] | None) -> Figure:
    note = f"{number(flooded)} ms against {number(idle)} ms"
    return Figure(f"the quiet tenant's {what}, against idle", flooded / idle, "x", target, note)
