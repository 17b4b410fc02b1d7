"""Memory over minutes at full load."""

import asyncio
import statistics
import time

from ..caller import Caller
from ..figures import Figure, number
from ..load import WORKLOADS, Workload
from ..rig import Rig
from .doors import Door, Message, open_doors
from .size import Size

SAMPLES = 100


async def keep_busy(caller: Caller, workload: Workload, end: float) -> int:
    turns = 0
    while time.monotonic() < end:
        turns += len(await workload.drive(caller))
    return turns


async def keep_knocking(doors: dict[str, Door], end: float) -> None:
    while time.monotonic() < end:
        for door in doors.values():
            await door()


async def soak(rig: Rig, size: Size) -> list[Figure]:
    """All four workloads at once, and a client that tries every door in turn."""
    seconds, memory = size.minutes * 60, []
    with rig.relay() as relay:
        async with (
            relay.caller() as caller,
            open_doors(relay, Message()) as doors,
            asyncio.TaskGroup() as group,
        ):
            end = time.monotonic() + seconds
            group.create_task(keep_knocking(doors, end))
            loads = [group.create_task(keep_busy(caller, load, end)) for load in WORKLOADS.values()]
            for _ in range(SAMPLES):
                await asyncio.sleep(seconds / SAMPLES)
                memory.append(relay.memory_mb())
    turns = sum(load.result() for load in loads)
    return [Figure(f"turns in {size.minutes:g} minutes", turns), growth_of(memory)]


def growth_of(memory: list[float]) -> Figure:
    """The first fifth of the time is left for caches to fill."""
    fifth = SAMPLES // 5
    fifths = [statistics.median(memory[at : at + fifth]) for at in range(0, SAMPLES, fifth)]
    growth = 100 * (fifths[-1] / fifths[1] - 1)
    note = f"MB by fifth: {', '.join(map(number, fifths))}"
    return Figure("memory growth, second fifth to last", growth, "%", ("<", 5), note)
