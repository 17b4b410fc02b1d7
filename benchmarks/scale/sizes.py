"""Times every door at a usual size and at ten times it, in one dimension at a time."""

import contextlib
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial

from tests.support.scripts import script

from ..caller import SKILL, Json, Reply, repeat
from ..figures import Figure, number
from ..rig import Relay, Rig
from ..shell import shell
from .doors import Door, Message, open_doors
from .size import Size

Grow = Callable[[Relay, int], Awaitable[Message]]  # to that size

LINEAR = 10  # for a size that each request must carry
FLAT = 1.5  # for a size that should not concern a request at all
ROUNDS = 2
# The least of each in a round, because CPU time is counted in hundredths of a second.
ROUND_SECONDS, ROUND_REQUESTS = 0.2, 4


@dataclass
class Meter:
    """What the requests through one door of one installation have cost."""

    relay: Relay
    door: Door
    times: list[float] = field(default_factory=list)
    cpu_seconds: float = 0

    async def add_round(self) -> None:
        before, times = self.relay.cpu_seconds(), list[float]()
        while sum(times) < ROUND_SECONDS or len(times) < ROUND_REQUESTS:
            started = time.perf_counter()
            await self.door()
            times.append(time.perf_counter() - started)
        self.times += times
        self.cpu_seconds += self.relay.cpu_seconds() - before

    @property
    def cpu_ms(self) -> float:
        return 1000 * self.cpu_seconds / len(self.times)

    @property
    def median_ms(self) -> float:
        return 1000 * statistics.median(self.times)


async def slowdown(name: str, usual: Meter, grown: Meter, allowed: float) -> Figure:
    """The two take turns, so that the machine's noise falls on both alike."""
    for meter in usual, grown:
        await meter.door()  # fills the process's caches
    for meter in [usual, grown] * ROUNDS:
        await meter.add_round()
    cpu = f"CPU {number(usual.cpu_ms):>5} to {number(grown.cpu_ms):>5} ms"
    wait = f"wait {number(usual.median_ms):>5} to {number(grown.median_ms):>5} ms"
    return Figure(name, grown.cpu_ms / usual.cpu_ms, "x", ("<=", allowed), f"{cpu}; {wait}")


@contextlib.asynccontextmanager
async def meters_at(rig: Rig, grow: Grow, size: int) -> AsyncIterator[dict[str, Meter]]:
    with rig.relay() as relay:
        async with open_doors(relay, await grow(relay, size)) as doors:
            yield {name: Meter(relay, door) for name, door in doors.items()}


@dataclass(frozen=True)
class Dimension:
    """A benchmark of two installations, of which one has ten times as much of something."""

    what: str
    tenfold: int
    grow: Grow
    allowed: float

    async def __call__(self, rig: Rig, size: Size) -> list[Figure]:
        large = size.of(self.tenfold)
        async with (
            meters_at(replace(rig, profile=None), self.grow, large // 10) as usual,
            meters_at(rig, self.grow, large) as grown,
        ):
            rows = [await slowdown(name, usual[name], grown[name], self.allowed) for name in usual]
        return [Figure(self.what, large, note=f"against {large // 10:,}"), *rows]


def wide_schema() -> Json:
    detail = {"type": "string", "description": "One of the details that this request needs."}
    return {"type": "object", "properties": {f"field_{n}": detail for n in range(8)}}


async def add_tools(relay: Relay, count: int) -> Message:
    names = [f"tool_{n}" for n in range(count - 1)]  # and `call_bank`
    for name in names:
        http = {"method": "GET", "url": relay.tenant.tool_url(name)}
        fields = {"description": f"Looks up {name}.", "input_schema": wide_schema()}
        relay.tenant.save("tools", name=name, http=http, **fields)
    relay.tenant.save("skills", name=SKILL, toolNames=names)
    return Message()


def filler(characters: int) -> str:
    return "Consider. " * (characters // 10)


async def pad_prompt(relay: Relay, kilobytes: int) -> Message:
    return Message(padding=filler(1000 * kilobytes))


async def pad_skill(relay: Relay, kilobytes: int) -> Message:
    relay.tenant.save("skills", name=SKILL, systemPrompt=filler(1000 * kilobytes))
    return Message()


async def lengthen_history(relay: Relay, count: int) -> Message:
    turn = [{"role": role, "content": filler(300)} for role in ("user", "assistant")]
    return Message(history=turn * (count // 2))


async def lengthen_reply(relay: Relay, words: int) -> Message:
    return Message(words=words)


async def add_tenants(relay: Relay, count: int) -> Message:
    """Each sends a message, so that the server has met them all."""
    keys = shell(relay.site, "scale.populate", "add_tenants", count)
    async with relay.caller() as caller:

        async def move_in() -> Reply:
            path, options = caller.message("first", script(*Message().steps), stream=False)
            headers = {"Authorization": f"Bearer {keys.pop()}"}
            return await caller.fetch("POST", path, Message().last_word, headers=headers, **options)

        await repeat(move_in, len(keys), 16)
    return Message()


async def add_events(relay: Relay, count: int) -> Message:
    async with relay.caller() as caller:
        await repeat(partial(caller.turn, Message().steps), 50, 16)
    shell(relay.site, "scale.populate", "add_events", count)
    return Message()


DIMENSIONS = {
    "tools": Dimension("tools in the skill", 100, add_tools, LINEAR),
    "prompt": Dimension("KB in the user's prompt", 500, pad_prompt, LINEAR),
    "skill": Dimension("KB in the skill's prompt", 500, pad_skill, LINEAR),
    "history": Dimension("earlier messages in the chat", 1000, lengthen_history, LINEAR),
    "reply": Dimension("deltas in the reply", 5000, lengthen_reply, LINEAR),
    "tenants": Dimension("tenants", 1000, add_tenants, FLAT),
    "events": Dimension("stored events", 1_000_000, add_events, FLAT),
}
