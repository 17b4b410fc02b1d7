"""How long `apply` and a backtest take, and what they do to turns that run meanwhile."""

import asyncio
import statistics
import time
import uuid
from collections.abc import Awaitable
from typing import Any

from ..caller import SKILL, Caller, Json
from ..figures import Figure
from ..rig import Relay, Rig
from ..shell import shell
from . import policy
from .size import Size

CALLS = 100_000
REAL_CALLS = 100
PAUSE_SECONDS = 0.02  # between two turns


async def turns_during(work: Awaitable[Any], caller: Caller) -> tuple[float, list[float]]:
    """The seconds that the work takes, and the milliseconds of each turn that is made meanwhile."""
    task, began, turns = asyncio.ensure_future(work), time.monotonic(), []
    while not task.done():
        sent, path = time.monotonic(), f"/v1/sessions/{uuid.uuid4().hex}/messages"
        await caller.fetch("POST", path, "run_id", json={"prompt": "Hello", "skills": [SKILL]})
        turns.append((time.monotonic() - sent) * 1000)
        await asyncio.wait([task], timeout=PAUSE_SECONDS)
    task.result()
    return time.monotonic() - began, turns


def described(turns: list[float]) -> str:
    return f"turns: median {statistics.median(turns):.0f} ms, longest {max(turns):.0f} ms"


def document(count: int) -> Json:
    def tool(number: int) -> Json:
        url, headers = f"https://shop.example.com/{number}", {"Authorization": "${TOKEN}"}
        http = {"method": "POST", "url": url, "headers": headers}
        return {"name": f"t{number}", "http": http, "input_schema": policy.SCHEMA} | policy.POLICY

    return {"tools": list(map(tool, range(count))), "secrets": {"TOKEN": "Bearer secret"}}


async def post(relay: Relay, path: str, body: Json, expected: str) -> None:
    async with relay.admin() as admin:
        await admin.fetch("POST", path, expected, json=body)


async def applying(rig: Rig, size: Size) -> list[Figure]:
    figures = []
    for count in 100, size.of(1000):
        with rig.relay() as relay:
            async with relay.caller() as caller:
                await turns_during(asyncio.sleep(2), caller)  # This warms the server up.
                body = document(count)
                for name, expected in ("new", '"create"'), ("unchanged", '"changes":[]'):
                    work = post(relay, "/v1/config", body, expected)
                    seconds, turns = await turns_during(work, caller)
                    title = f"apply of {count:,} {name} tools"
                    figures.append(Figure(title, seconds, "s", None, described(turns)))
    return figures


async def backtest(rig: Rig, size: Size) -> list[Figure]:
    with rig.relay() as relay:
        policy.add_tools(relay)
        other = relay.add_tenant(relay.site.create_tenant("other"))
        async with relay.caller() as caller:
            await policy.cpu_ms(relay, caller, "guarded", REAL_CALLS)
        stored = shell(relay.site, "scale.populate", "add_counted_calls", size.of(CALLS))
        limit = {"sum": "input.amount", "max": 10**6, "per": "user", "window_s": 7 * 86400}
        async with Caller(relay.server.url, other.chat.key) as neighbour:
            _, quiet = await turns_during(asyncio.sleep(5), neighbour)
            expected = f"Of the last {stored:,} calls"
            work = post(relay, "/v1/tools/guarded/backtest", {"limits": [limit]}, expected)
            seconds, turns = await turns_during(work, neighbour)
    slowdown = statistics.median(turns) / statistics.median(quiet)
    note = f"before, {described(quiet)}; during, {described(turns)}"
    return [
        Figure(f"backtest of {stored:,} calls", seconds, "s", ("<=", 30)),
        Figure("another tenant's median turn meanwhile", slowdown, "x", ("<=", 1.5), note),
    ]
