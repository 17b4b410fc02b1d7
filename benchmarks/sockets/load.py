"""One connected agent answers 20 apps, each sending events in turn, with 200 tokens an event."""

import asyncio
import time
import uuid
from collections.abc import Callable
from typing import NamedTuple

import aiohttp

from ..caller import BadReplyError

AGENT_ID = "bench"
APPS, EVENTS = 20, 10
TOKENS = [f"w{n} " for n in range(200)]
REPLY = "".join(TOKENS)

Socket = aiohttp.ClientWebSocketResponse


class Doors(NamedTuple):
    app: str
    agent: str


class Result(NamedTuple):
    tokens_per_s: float
    cpu_us_per_token: float


async def answer_events(socket: Socket) -> None:
    async for message in socket:
        if (frame := message.json())["type"] == "event":
            about = {"event_id": frame["event_id"]}
            for token in TOKENS:
                await socket.send_json({"type": "token", **about, "token": token})
            await socket.send_json({"type": "reply", **about, "content": REPLY})


async def send_events(socket: Socket, count: int) -> None:
    """A relay that lost, joined or reordered tokens must not pass for a fast one."""
    for _ in range(count):
        event = {"agent_id": AGENT_ID, "thread_id": uuid.uuid4().hex, "payload": {"message": "Hi"}}
        await socket.send_json({"type": "event", **event})
        frames = [await socket.receive_json(timeout=60)]
        while frames[-1]["type"] not in ("reply", "error"):
            frames.append(await socket.receive_json(timeout=60))
        tokens = [frame["token"] for frame in frames if frame["type"] == "token"]
        if tokens != TOKENS or frames[-1].get("reply") != REPLY:
            raise BadReplyError(f"{len(tokens)} token frames, and then {frames[-1]}")


async def measure(doors: Doors, cpu_seconds: Callable[[], float]) -> Result:
    async with aiohttp.ClientSession() as http:
        agent = asyncio.create_task(answer_events(await http.ws_connect(doors.agent)))
        apps = [await http.ws_connect(doors.app) for _ in range(APPS)]
        await asyncio.gather(*(send_events(app, 1) for app in apps))  # to warm up
        cpu_before, started = cpu_seconds(), time.perf_counter()
        await asyncio.gather(*(send_events(app, EVENTS) for app in apps))
        elapsed, cpu = time.perf_counter() - started, cpu_seconds() - cpu_before
        agent.cancel()
    tokens = APPS * EVENTS * len(TOKENS)
    return Result(tokens / elapsed, cpu * 1e6 / tokens)
