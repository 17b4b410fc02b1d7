"""Times each door at a usual size and at ten times it: tools, prompt, tenants, stored events."""

import json
import statistics
from collections.abc import Awaitable, Callable
from functools import partial

from ..caller import SKILL, Caller, Json, repeat
from ..figures import Figure, number
from ..load import WORKLOADS
from ..rig import Relay, Rig
from .size import Size

Grow = Callable[[Relay, int], Awaitable[str]]  # to that size; returns the prompts' padding

STEPS = WORKLOADS["turn"].steps
LISTS = ["runs", "sessions", "approvals", "skills", "tools", "usage"]
SAMPLES = 21
LINEAR = 10  # for a size that each request must carry
FLAT = 1.5  # for a size that should not concern a request at all


async def door_times(relay: Relay, padding: str) -> dict[str, float]:
    """The median time of each way in, in milliseconds."""
    async with relay.admin() as caller:
        turn = partial(caller.turn, STEPS, padding=padding)
        get = partial(caller.fetch, "GET")
        run = f"/v1/runs/{(await turn()).run_id}"
        await turn("kept")
        doors = {
            "message as JSON": turn,
            "message as SSE": partial(turn, stream=True),
            "replay": partial(get, f"{run}/events", "event: done"),
            "one run": partial(get, run, '"steps"'),
            "one transcript": partial(get, "/v1/sessions/kept/messages", "w19 "),
            **{f"list of {name}": partial(get, f"/v1/{name}", '"data"') for name in LISTS},
        }
        await repeat(turn, 50)  # so that the lists have full pages at both sizes
        times = {
            name: statistics.median(reply.total_ms for reply in await repeat(door, SAMPLES))
            for name, door in doors.items()
        }
        await caller.fetch("DELETE", "/v1/sessions/kept", "")
    return times


async def tenfold(rig: Rig, grow: Grow, large: int, unit: str, allowed: float) -> list[Figure]:
    with rig.relay() as relay:
        usual = await door_times(relay, await grow(relay, large // 10))
        grown = await door_times(relay, await grow(relay, large))
    return [
        Figure(
            f"{door}, {large:,} {unit} against {large // 10:,}",
            grown[door] / usual[door],
            "x",
            ("<=", allowed),
            f"{number(grown[door])} ms against {number(usual[door])}",
        )
        for door in usual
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
    for line in populate(relay, "add_tenants", count):
        tenant = relay.add_tenant(json.loads(line))
        async with Caller(tenant.url, tenant.chat.key) as caller:
            await caller.turn(STEPS)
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
