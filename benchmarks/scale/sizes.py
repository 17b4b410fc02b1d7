"""Times each door at a usual size and at ten times it: tools, prompt, tenants, stored events."""

import asyncio
import json
import statistics
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from ..caller import SKILL, Caller, Json, Reply, repeat
from ..figures import Figure, number
from ..load import WORKLOADS
from ..rig import Relay, Rig
from .size import Size

Door = Callable[[], Awaitable[Reply]]
Grow = Callable[[Relay, int], Awaitable[str]]  # to that size; returns the prompts' padding

STEPS = WORKLOADS["turn"].steps
LISTS = ["runs", "sessions", "approvals", "skills", "tools", "usage"]
SAMPLES = 31
LINEAR = 10  # for a size that each request must carry
FLAT = 1.5  # for a size that should not concern a request at all


async def doors_of(caller: Caller, padding: str) -> dict[str, Door]:
    turn = partial(caller.turn, STEPS, padding=padding)
    get = partial(caller.fetch, "GET")
    await repeat(turn, 50)  # so that the lists have full pages at both sizes
    run = f"/v1/runs/{(await turn('kept')).run_id}"
    return {
        "message as JSON": turn,
        "message as SSE": partial(turn, stream=True),
        "replay": partial(get, f"{run}/events", "event: done"),
        "one run": partial(get, run, '"steps"'),
        "one transcript": partial(get, "/v1/sessions/kept/messages", "w19 "),
        **{f"list of {name}": partial(get, f"/v1/{name}", '"data"') for name in LISTS},
    }


async def slowdown(name: str, usual: Door, grown: Door, allowed: float) -> Figure:
    """The two take turns, so that the machine's noise falls on both alike."""
    pairs = [((await usual()).total_ms, (await grown()).total_ms) for _ in range(SAMPLES)]
    before, after = map(statistics.median, zip(*pairs, strict=True))
    note = f"{number(after)} ms against {number(before)}"
    return Figure(name, after / before, "x", ("<=", allowed), note)


async def tenfold(rig: Rig, grow: Grow, large: int, unit: str, allowed: float) -> list[Figure]:
    """Compares two installations, of which one has ten times as much of something."""
    sizes = f"{large:,} {unit} against {large // 10:,}"
    with replace(rig, profile=None).relay() as small, rig.relay() as big:
        async with small.admin() as at_small, big.admin() as at_big:
            usual = await doors_of(at_small, await grow(small, large // 10))
            grown = await doors_of(at_big, await grow(big, large))
            return [
                await slowdown(f"{name}, {sizes}", usual[name], grown[name], allowed)
                for name in usual
            ]


def wide_schema() -> Json:
    field = {"type": "string", "description": "One of the details that this request needs."}
    return {"type": "object", "properties": {f"field_{n}": field for n in range(8)}}


async def add_tools(relay: Relay, count: int) -> str:
    names = [f"tool_{n}" for n in range(count - 1)]  # and `call_bank`
    for name in names:
        http = {"method": "GET", "url": relay.tenant.tool_url(name)}
        fields = {"description": f"Looks up {name}.", "input_schema": wide_schema()}
        relay.tenant.save("tools", name=name, http=http, **fields)
    relay.tenant.save("skills", name=SKILL, toolNames=names)
    return ""


async def pad_prompt(relay: Relay, kilobytes: int) -> str:
    return "Consider. " * (100 * kilobytes)


def populate(relay: Relay, function: str, total: int) -> list[str]:
    code = f"from benchmarks.scale import populate; populate.{function}({total})"
    result = relay.site.manage("shell", "--no-imports", "--command", code)
    if result.returncode:
        raise RuntimeError(f"{function} failed:\n{result.stderr}")
    return result.stdout.splitlines()


async def add_tenants(relay: Relay, count: int) -> str:
    """Each gets its own skill and sends a message, so that the server has met them all."""
    newcomers = [json.loads(line) for line in populate(relay, "add_tenants", count)]

    async def move_in() -> Reply:
        tenant = await asyncio.to_thread(relay.add_tenant, newcomers.pop())
        async with Caller(tenant.url, tenant.chat.key) as caller:
            return await caller.turn(STEPS)

    await repeat(move_in, len(newcomers), 8)
    return ""


async def add_events(relay: Relay, count: int) -> str:
    async with relay.caller() as caller:
        await repeat(partial(caller.turn, STEPS), 50, 16)
    populate(relay, "add_events", count)
    return ""


async def many_tools(rig: Rig, size: Size) -> list[Figure]:
    return await tenfold(rig, add_tools, 100, "tools", LINEAR)


async def large_prompt(rig: Rig, size: Size) -> list[Figure]:
    return await tenfold(rig, pad_prompt, 500, "KB", LINEAR)


async def many_tenants(rig: Rig, size: Size) -> list[Figure]:
    return await tenfold(rig, add_tenants, size.of(1000), "tenants", FLAT)


async def many_events(rig: Rig, size: Size) -> list[Figure]:
    return await tenfold(rig, add_events, size.of(1_000_000), "events", FLAT)
