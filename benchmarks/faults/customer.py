"""Sees one job through as a careful client would: it retries, resumes and changes process."""

import asyncio
import contextlib
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import aiohttp

from tests.support.sse import Event, parse_frame

from ..caller import SKILL, Json
from .cluster import EFFECTS, Cluster
from .plan import Call, Job

Outcome = TypeVar("Outcome")
Reader = Callable[[aiohttp.ClientResponse], Awaitable[Outcome]]


class RefusedError(Exception):
    """An answer that no outage explains."""


class Customer:
    def __init__(self, job: Job, cluster: Cluster, http: aiohttp.ClientSession) -> None:
        self.job, self.cluster, self.http = job, cluster, http
        self.rng = random.Random(job.seed)
        self.run_id = ""
        self.events: list[Event] = []
        self.ran_early: list[str] = []  # calls that reached the tool before their review ended
        self.server_errors: list[str] = []
        self.gave_up = "no end to its stream"

    async def see_through(self) -> None:
        try:
            self.run_id = await self.submit()
            await self.follow()
            self.gave_up = ""
        except* RefusedError as refusals:
            self.gave_up = str(refusals.exceptions[0])

    async def insist(
        self, method: str, path: str, read: Reader[Outcome], **options: Any
    ) -> Outcome:
        """Repeats a request, at either process, until `read` gets through its reply."""
        while True:
            url = self.rng.choice(self.cluster.servers).url + path
            with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                async with self.http.request(method, url, **options) as response:
                    if response.status < 500:
                        return await read(response)
                    if response.status != 503:
                        self.server_errors.append(await describe(response))
            await asyncio.sleep(0.2)

    async def submit(self) -> str:
        job, body = self.job, {"prompt": self.job.prompt, "skills": [SKILL]}
        if job.door == "queue":
            path, body = "/v1/runs", body | {"session_id": job.session}
        else:
            path, body = (
                f"/v1/sessions/{job.session}/messages",
                body | {"stream": job.door == "sse"},
            )
        headers = {"Idempotency-Key": job.name}
        return await self.insist("POST", path, read_run_id, json=body, headers=headers)

    async def follow(self) -> None:
        """Reads the run's events to their end, resuming after the last one each time it is cut."""
        cursor: dict[str, str] = {}

        async def read(response: aiohttp.ClientResponse) -> None:
            async for event in events_in(await accepted(response)):
                self.events.append(event)
                cursor.update({"Last-Event-ID": event.id} if event.id else {})
                if event.name == "tool_awaiting_approval":
                    reviews.create_task(self.review(event.data))

        async with asyncio.TaskGroup() as reviews:
            while not self.events or self.events[-1].name not in {"done", "error"}:
                await self.insist("GET", f"/v1/runs/{self.run_id}/events", read, headers=cursor)
                await asyncio.sleep(0.05)

    async def review(self, request: Json) -> None:
        """Makes sure that the call has not run, then decides it with a double click."""
        call = self.job.calls[request["input"]["ref"]]
        await asyncio.sleep(call.review_seconds)
        if await asyncio.to_thread(self.cluster.stand_in.tool_calls, EFFECTS + call.ref):
            self.ran_early.append(call.ref)
        verb, body = decision(call, request["tool_call_id"])
        path = f"/v1/runs/{self.run_id}/{verb}"
        await asyncio.gather(*(self.insist("POST", path, read_decided, json=body) for _ in "12"))


def decision(call: Call, tool_call_id: str) -> tuple[str, Json]:
    if call.decision == "cancel":
        return "cancel", {}
    if call.decision == "edit":
        edited = {"ref": call.ref, "amount": call.allowed_amount}
        return "approve", {"tool_call_id": tool_call_id, "input": edited}
    return call.decision, {"tool_call_id": tool_call_id}


async def describe(response: aiohttp.ClientResponse) -> str:
    return f"{response.method} {response.url.path}: {response.status} {await response.text():.200}"


async def accepted(response: aiohttp.ClientResponse) -> aiohttp.ClientResponse:
    if not response.ok:
        raise RefusedError(await describe(response))
    return response


async def read_run_id(response: aiohttp.ClientResponse) -> str:
    """Hangs up as soon as it knows the run, which the idempotency key then keeps going."""
    await accepted(response)
    return response.headers.get("X-Run-Id") or (await response.json())["id"]


async def read_decided(response: aiohttp.ClientResponse) -> None:
    if response.status != 409:  # the other click won, or the run was cancelled
        await accepted(response)


async def events_in(response: aiohttp.ClientResponse) -> AsyncIterator[Event]:
    rest = b""
    async for chunk in response.content.iter_any():
        *frames, rest = (rest + chunk).split(b"\n\n")
        for event in filter(None, map(parse_frame, frames)):
            yield event
