"""Thousands of sockets that say nothing: four apps' for each agent's."""

import asyncio
import time

import aiohttp

from ..figures import Figure
from ..rig import Relay
from .load import Doors, Socket

AT_ONCE = 50
HELD_SECONDS = 60  # a whole number of every heartbeat's period


async def keep_open(socket: Socket) -> None:
    async for message in socket:  # reading also answers the server's own ping frames
        if message.json()["type"] == "ping":
            await socket.send_json({"type": "pong"})


async def idle_sockets(relay: Relay, doors: Doors, count: int) -> list[Figure]:
    urls = [doors.app if number % 5 else doors.agent for number in range(count)]
    readers: list[asyncio.Task[None]] = []
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        for at in range(0, count, AT_ONCE):
            # Offering compression, as browsers and the `websockets` library do.
            opening = [http.ws_connect(url, compress=15) for url in urls[at : at + AT_ONCE]]
            opened = await asyncio.gather(*opening)
            readers += [asyncio.create_task(keep_open(socket)) for socket in opened]
        cpu_before, started = relay.cpu_seconds(), time.perf_counter()
        await asyncio.sleep(HELD_SECONDS)
        share = (relay.cpu_seconds() - cpu_before) / (time.perf_counter() - started)
        still_open, memory = sum(not reader.done() for reader in readers), relay.memory_mb()
    return [
        Figure("sockets still open", still_open, target=("=", count)),
        Figure("memory", memory, "MB", ("<", 500)),
        Figure("share of a core", 100 * share, "%", ("<", 5)),
    ]
