"""The four workloads, and one measurement of one of them on any server."""

import asyncio
import statistics
import time
import uuid
from dataclasses import dataclass, replace

from tests.support.scripts import use

from .caller import BadReplyError, Caller, Json, Reply, repeat
from .rig import Deployment


@dataclass(frozen=True)
class Workload:
    steps: list[Json]  # what the model plays, one step per call
    turns: int
    clients: int = 1
    stream: bool = False
    one_session: bool = False

    async def drive(self, caller: Caller) -> list[Reply]:
        session = uuid.uuid4().hex if self.one_session else None
        return await repeat(
            lambda: caller.turn(self.steps, session, stream=self.stream), self.turns, self.clients
        )


BALANCE = use("call_bank", method="GET", path="/tools/balance")
WORKLOADS = {
    # Two calls of an instant model and one of an HTTP tool, in a new session, as JSON.
    "turn": Workload([BALANCE, {"words": 20}], turns=400, clients=16),
    # 200 deltas, 20 ms apart, as SSE.
    "stream": Workload([{"words": 200, "delay_ms": 20}], turns=100, clients=50, stream=True),
    # An instant model and a lone client, as SSE.
    "first": Workload([{"words": 20}], turns=60, stream=True),
    # One session that grows by 100 words a turn.
    "history": Workload([{"words": 100}], turns=200, one_session=True),
}


@dataclass(frozen=True)
class Result:
    turns_per_s: float
    cpu_ms_per_turn: float
    cpu_us_per_delta: float
    first_delta_ms: float
    cached_percent: float
    prompt_tokens_per_turn: float
    memory_mb: float


async def warm_up(caller: Caller, workload: Workload) -> None:
    """Lets the server import, connect and create tables: alone first, then with full pools."""
    instant = [step | {"delay_ms": 0} for step in workload.steps]
    for turns, clients in [(1, 1), (32, 16)]:
        brief = replace(workload, steps=instant, turns=turns, clients=clients, one_session=False)
        await brief.drive(caller)


def check_work_done(workload: Workload, counts: dict[str, int]) -> None:
    """A server that skipped its model or its tool must not pass for a fast one."""
    tools = sum(len(step.get("tools", [])) for step in workload.steps)
    for name, per_turn in {"model_calls": len(workload.steps), "tool_calls": tools}.items():
        if counts.get(name, 0) < per_turn * workload.turns:
            raise BadReplyError(f"Too few {name} in {workload.turns} turns: {counts}")
    if counts.get("rejected"):
        raise BadReplyError(f"The model refused requests: {counts}")


async def measure(deployment: Deployment, workload: Workload) -> Result:
    stand_in = deployment.rig.stand_in
    async with deployment.caller() as caller:
        await warm_up(caller, workload)
        stand_in.reset()
        cpu_before, started = deployment.cpu_seconds(), time.perf_counter()
        replies = await workload.drive(caller)
        elapsed = time.perf_counter() - started
        await asyncio.sleep(0.3)  # writes that a server defers past its reply count too
        cpu_per_turn = (deployment.cpu_seconds() - cpu_before) / workload.turns
    counts = stand_in.counts()
    check_work_done(workload, counts)
    return Result(
        turns_per_s=workload.turns / elapsed,
        cpu_ms_per_turn=cpu_per_turn * 1e3,
        cpu_us_per_delta=cpu_per_turn * 1e6 / workload.steps[-1]["words"],
        first_delta_ms=statistics.median(reply.first_ms for reply in replies),
        cached_percent=100 * counts["cache_read_tokens"] / counts["prompt_tokens"],
        prompt_tokens_per_turn=counts["prompt_tokens"] / workload.turns,
        memory_mb=deployment.memory_mb(),
    )
