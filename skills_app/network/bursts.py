"""Reading many slow streams together, because waking up for each token costs more than its work."""

import asyncio
from collections.abc import AsyncIterator

import aiohttp

CROWD = 16  # streams; with fewer, each piece is read as it comes
PROMPT_READS = 4  # the first pieces of any stream are never held back
TRICKLE_BYTES = 4096
BURST_SECONDS = 0.06

_open: set[aiohttp.ClientResponse] = set()
_dozing: list[asyncio.Future[None]] = []


async def chunks_of(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    reads = 0
    _open.add(response)
    try:
        while chunk := await response.content.readany():
            yield chunk
            reads += 1
            is_trickle = len(chunk) < TRICKLE_BYTES and not response.content.is_eof()
            if len(_open) > CROWD and reads > PROMPT_READS and is_trickle:
                await _next_burst()
    finally:
        _open.discard(response)


def _next_burst() -> asyncio.Future[None]:
    loop = asyncio.get_running_loop()
    if not _dozing:
        loop.call_later(BURST_SECONDS, _wake_all)
    _dozing.append(future := loop.create_future())
    return future


def _wake_all() -> None:
    for future in _dozing:
        if not future.done():
            future.set_result(None)
    _dozing.clear()
