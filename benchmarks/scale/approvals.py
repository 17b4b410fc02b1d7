"""10,000 runs awaiting approval: what they cost, and how soon a decision starts its tool."""

import asyncio
import statistics
import time

from tests.support.scripts import use
from tests.support.stand_in import StandIn

from ..caller import BadReplyError, Caller, Reply, repeat
from ..figures import Figure, number
from ..rig import Relay, Rig
from .size import Size

TRANSFER = [use("call_bank", method="POST", path="/tools/transfer"), {"words": 20}]
IDLE_SECONDS = 10
DECISIONS = 50


async def pause_runs(caller: Caller, count: int) -> list[Reply]:
    return await repeat(lambda: caller.turn(TRANSFER, expect='"tool_call_id"'), count, 16)


async def idle_cost(relay: Relay) -> tuple[float, float]:
    """The share of a core in percent, and the memory, while nothing is asked of the server."""
    await asyncio.sleep(2)
    before = relay.cpu_seconds()
    await asyncio.sleep(IDLE_SECONDS)
    return 100 * (relay.cpu_seconds() - before) / IDLE_SECONDS, relay.memory_mb()


async def tool_start_ms(admin: Caller, stand_in: StandIn, run_id: str) -> float:
    """From sending the approval until the tool server, polled every millisecond, has the call."""
    stand_in.reset()
    started = time.perf_counter()
    await admin.fetch("POST", f"/v1/runs/{run_id}/approve", "", json={})
    while not stand_in.counts().get("tool_calls"):
        if time.perf_counter() > started + 30:
            raise BadReplyError(f"The approved call of {run_id} never started")
        await asyncio.sleep(0.001)
    elapsed = time.perf_counter() - started
    await admin.fetch("GET", f"/v1/runs/{run_id}/events", "event: done")
    return elapsed * 1000


async def waiting_approvals(rig: Rig, size: Size) -> list[Figure]:
    count = size.of(10_000)
    with rig.relay() as relay:
        async with relay.caller() as caller, relay.admin() as admin:
            # Runs that end fill the bounded caches first, so that only waiting is measured.
            await repeat(lambda: caller.turn([{"words": 20}]), size.of(2000), 16)
            cpu_before, memory_before = await idle_cost(relay)
            paused = await pause_runs(caller, count)
            cpu, memory = await idle_cost(relay)
            chosen = paused[:: max(count // DECISIONS, 1)]
            starts = [await tool_start_ms(admin, rig.stand_in, run.run_id) for run in chosen]
    slowest = f"slowest of {len(starts)}: {number(max(starts))}"
    return [
        Figure("runs awaiting approval", len(paused)),
        Figure("memory added", memory - memory_before, "MB", ("<", 10), f"{number(memory)} in all"),
        Figure("idle CPU added", cpu - cpu_before, "%", ("<", 1), f"{number(cpu)} in all"),
        Figure("decision to tool start", statistics.median(starts), "ms", ("<", 50), slowest),
    ]
