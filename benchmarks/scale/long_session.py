"""One session of 2,000 turns: what a late turn costs against an early one."""

from ..caller import repeat
from ..figures import Figure, number
from ..load import WORKLOADS, warm_up
from ..rig import Rig
from .size import Size

STRETCHES = 20


async def long_session(rig: Rig, size: Size) -> list[Figure]:
    """A turn's cost rises until each compaction, so the costliest stretch is shown as well."""
    history, length = WORKLOADS["history"], size.of(2000 // STRETCHES)
    costs, tokens = [], []
    with rig.relay() as relay:
        async with relay.caller() as caller:
            await warm_up(caller, history)
            for _ in range(STRETCHES):
                rig.stand_in.reset()
                before = relay.cpu_seconds()
                await repeat(lambda: caller.turn(history.steps, "long"), length)
                costs.append((relay.cpu_seconds() - before) * 1000 / length)
                tokens.append(rig.stand_in.counts()["prompt_tokens"] / length)
    early, late = (costs[1] + costs[2]) / 2, (costs[-2] + costs[-1]) / 2
    name = f"CPU near turn {STRETCHES * length:,}, against turn {2 * length}"
    return [
        # Equal costs differ by up to a tenth from one measurement to the next.
        Figure(name, late / early, "x", ("<=", 1.1), f"{number(late)} ms against {number(early)}"),
        Figure(f"CPU per turn in the costliest {length} turns", max(costs), "ms"),
        Figure(f"prompt tokens per turn in the longest {length} turns", max(tokens)),
    ]
