"""One session of 2,000 turns: what a late turn costs against an early one."""

import statistics
from functools import partial
from typing import NamedTuple

from ..caller import Caller, repeat
from ..figures import Figure, number
from ..load import WORKLOADS
from ..rig import Relay, Rig
from .size import Size

STRETCHES = 100
COMPARED = 5  # stretches at the end of each session


class Cost(NamedTuple):
    cpu_ms: float
    prompt_tokens: float


async def stretch(relay: Relay, caller: Caller, turns: int, session: str) -> Cost:
    """Adds these turns to the session, and returns the cost of one."""
    relay.rig.stand_in.reset()
    before = relay.cpu_seconds()
    await repeat(lambda: caller.turn(WORKLOADS["history"].steps, session), turns)
    cpu_ms = (relay.cpu_seconds() - before) * 1000
    return Cost(cpu_ms / turns, relay.rig.stand_in.counts()["prompt_tokens"] / turns)


def mean(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.mean, zip(*costs, strict=True)))


async def long_session(rig: Rig, size: Size) -> list[Figure]:
    """The last turns alternate with those around turn 200 of another session, against noise."""
    turns, early, late = size.of(2000 // STRETCHES), [], []
    with rig.relay() as relay:
        async with relay.caller() as caller:
            go_on = partial(stretch, relay, caller, turns)
            costs = [await go_on("long") for _ in range(STRETCHES - COMPARED)]
            for _ in range(STRETCHES // 10 - COMPARED // 2):
                await go_on("young")
            for _ in range(COMPARED):
                early.append(await go_on("young"))
                late.append(await go_on("long"))
    # A turn's cost rises until each compaction, so the peak matters as much as the end.
    peak = max(costs, key=lambda cost: cost.prompt_tokens)
    name = f"CPU per turn at turn {STRETCHES * turns:,}, against turn {STRETCHES * turns // 10}"
    note = f"{described(mean(late))} against {described(mean(early))}"
    return [
        # Equal costs differ by up to a tenth from one measurement to the next.
        Figure(name, mean(late).cpu_ms / mean(early).cpu_ms, "x", ("<=", 1.1), note),
        Figure("CPU per turn where the prompt is longest", peak.cpu_ms, "ms", note=described(peak)),
    ]


def described(cost: Cost) -> str:
    return f"{number(cost.cpu_ms)} ms ({number(cost.prompt_tokens)} tokens)"
