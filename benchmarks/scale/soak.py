"""Memory over minutes at full load."""

import asyncio
import statistics
import time

from ..caller import Caller
from ..figures import Figure, number
from ..load import WORKLOADS, Workload
from ..rig import Rig
from .size import Size

SAMPLES = 100


async def keep_busy(caller: Caller, workload: Workload, end: float) -> int:
    turns = 0
    while time.monotonic() < end:
        turns += len(await workload.drive(caller))
    return turns


async def soak(rig: Rig, size: Size) -> list[Figure]:
    """All four workloads at once. The first fifth of the time is left for caches to fill."""
    seconds, memory = size.minutes * 60, []
    with rig.relay() as relay:
        async with relay.caller() as caller, asyncio.TaskGroup() as group:
            end = time.monotonic() + seconds
            loads = [group.create_task(keep_busy(caller, load, end)) for load in WORKLOADS.values()]
            for _ in range(SAMPLES):
                await asyncio.sleep(seconds / SAMPLES)
                memory.append(relay.memory_mb())
    fifth = SAMPLES // 5
    fifths = [statistics.median(memory[at : at + fifth]) for at in range(0, SAMPLES, fifth)]
    growth = 100 * (fifths[-1] / fifths[1] - 1)
    note = f"MB by fifth: {', '.join(map(number, fifths))}"
    return [
        Figure(f"turns in {size.minutes:g} minutes", sum(load.result() for load in loads)),
        Figure("memory growth, second fifth to last", growth, "%", ("<", 5), note),
    ]
