"""An asynchronous client that times each reply and checks it."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import aiohttp

from tests.support.scripts import script, words

Json = dict[str, Any]
SKILL = "bench"
FIRST_WORD = words(1).encode()


class BadReplyError(Exception):
    """A wrong or missing reply. It ends a measurement, whose figures would mean nothing."""

    def __init__(self, problem: str, status: int | None = None) -> None:
        super().__init__(problem)
        self.status = status


@dataclass(frozen=True)
class Reply:
    first_ms: float  # until the model's first word, if the reply has one
    total_ms: float
    run_id: str


class Caller:
    """One key's requests to Relay."""

    def __init__(self, url: str, key: str) -> None:
        self.http = aiohttp.ClientSession(
            url,
            headers={"Authorization": f"Bearer {key}"},
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
            timeout=aiohttp.ClientTimeout(total=180),
        )
        self.open_streams = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.http.close()

    def message(self, session: str, prompt: str, stream: bool) -> tuple[str, Json]:
        """The path and the request options that send a message."""
        body = {"prompt": prompt, "skills": [SKILL], "stream": stream}
        return f"/v1/sessions/{session}/messages", {"json": body}

    async def turn(
        self,
        steps: Sequence[Json],
        session: str | None = None,
        *,
        stream: bool = False,
        padding: str = "",
        expect: str | None = None,
    ) -> Reply:
        """Has the model play `steps`. By default, the reply must hold the last step's last word."""
        prompt = padding + script(*steps)
        path, options = self.message(session or uuid.uuid4().hex, prompt, stream)
        return await self.fetch("POST", path, expect or f"w{steps[-1]['words'] - 1} ", **options)

    async def fetch(self, method: str, path: str, expect: str, **options: Any) -> Reply:
        """Makes a request whose reply must succeed and hold the text `expect`."""
        started = time.perf_counter()
        try:
            async with self.http.request(method, path, **options) as response:
                body, first = await self.read(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise BadReplyError(f"{method} {path}: {error!r}") from error
        ended = time.perf_counter()
        if not response.ok or expect.encode() not in body or b"event: error" in body:
            problem = f"{method} {path}: {response.status} {bytes(body[-300:])!r}"
            raise BadReplyError(problem, response.status)
        first_ms, total_ms = ((first or ended) - started) * 1000, (ended - started) * 1000
        return Reply(first_ms, total_ms, response.headers.get("X-Run-Id", ""))

    async def read(self, response: aiohttp.ClientResponse) -> tuple[bytearray, float | None]:
        """The body, and when its first word came. From then on it counts as an open stream."""
        body, first = bytearray(), None
        try:
            async for chunk in response.content.iter_any():
                body += chunk
                if first is None and FIRST_WORD in body:
                    first = time.perf_counter()
                    self.open_streams += 1
        finally:
            self.open_streams -= first is not None
        return body, first


async def repeat(job: Callable[[], Awaitable[Reply]], count: int, clients: int = 1) -> list[Reply]:
    """Does the job `count` times, from that many clients that each wait for their reply."""
    tickets, replies = iter(range(count)), []

    async def client() -> None:
        for _ in tickets:
            replies.append(await job())

    async with asyncio.TaskGroup() as group:
        for _ in range(clients):
            group.create_task(client())
    return replies
