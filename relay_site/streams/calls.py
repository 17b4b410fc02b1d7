"""The base of the HTTP consumers that wait for a tool call from outside."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from django.http import HttpResponse

from relay_site.http.handoff import Consumer
from runs_app import service
from runs_app.events.calls import CallState
from runs_app.events.follow import Follower
from runs_app.models import Run
from runs_app.repeats import new_client, waiting
from runs_app.tracing import context as tracing
from sessions_app.auth import revocations
from sessions_app.auth.callers import Caller
from sessions_app.errors import RelayError
from sessions_app.lib import logs


class ClientLeft(Exception):
    """Nobody is waiting for the answer any more."""


class CallConsumer(Consumer):
    """Follows a call while its client stays and its key is valid. Leaving cancels nothing."""

    state: CallState

    def __init__(self, caller: Caller, call: service.PreparedRun | Run) -> None:
        """A prepared call is started, unless it joins an earlier one."""
        self.caller, self._call = caller, call
        # Whether asking again would find this call, even if it has not waited for anyone.
        self.is_kept = isinstance(call, Run) or call.may_write
        self._follower: Follower | None = None
        self._has_left = self._is_revoked = False
        self._client = self._cursor = ""

    async def answer(self, run: Run) -> None:
        """Answer the client, and `depart` with what it got."""
        raise NotImplementedError

    def trace_carriers(self) -> list[tracing.Carrier]:
        """The places where the client may name its trace, in order of preference."""
        return [tracing.in_headers(self.scope["headers"])]

    async def handle(self, body: bytes) -> None:
        leaving = asyncio.create_task(self._watch_for_disconnect())
        try:
            with revocations.watching(self.caller, self._revoke):
                await self._serve(self._call)
        except ClientLeft:
            if self.has_begun:
                await self.send_body(b"")
            else:
                await self.respond(HttpResponse(status=202))
        finally:
            leaving.cancel()

    async def _serve(self, call: service.PreparedRun | Run) -> None:
        if isinstance(call, Run):
            return await self._follow(call, new_client())
        if call.evidence.fingerprint and self.is_kept:
            # This request may have been held up, and a retry of it answered already.
            await asyncio.sleep(0)
            self.check_client()
        with waiting(call.evidence) as evidence:
            run = await service.start(replace(call, evidence=evidence), *self.trace_carriers())
            return await self._follow(run, evidence.client)

    async def _follow(self, run: Run, client: str) -> None:
        self.state, self._client, self.head["X-Run-Id"] = CallState(run.id), client, run.id
        logs.note(run_id=run.id)
        # A pause from which the run has already resumed does not count.
        self._first_pause = run.seq + (run.status != "awaiting_approval")
        try:
            await self.answer(run)
        finally:
            await self.depart("nothing")

    @property
    def is_paused(self) -> bool:
        return self.state.paused_at >= self._first_pause

    async def until(self, is_enough: Callable[[], bool]) -> None:
        """Read events until the run has ended, or `is_enough`. It is safe to cancel this."""
        self.check_client()
        while not (self.state.is_final or is_enough()):
            with service.follow(self.state.run_id, self._cursor, live_text=False) as follower:
                self._follower = follower
                async for frames in follower:
                    self.state.read(frames)
                    self._cursor = frames[-1][0] if frames else self._cursor
                    if self.state.is_final or is_enough():
                        break
                else:
                    self.check_client()
                    message = "Relay cannot follow the call any further. Ask again."
                    raise RelayError("unavailable", message, retry_after=1)
            if self.state.same_as:
                self.state, self._cursor, self._first_pause = CallState(self.state.same_as), "", 1
                self.head["X-Run-Id"] = self.state.run_id
            self.check_client()

    async def depart(self, got: Literal["outcome", "run", "nothing"]) -> None:
        """Record what the client got, which decides whether an equal call joins this one.

        Record an outcome after sending it, so that a crash in between cannot cause a second call.
        """
        client, self._client, state = self._client, "", self.state
        if client and (self.is_kept or state.asked_at or not state.is_final):
            await service.note_departure(self.caller.tenant.pk, state.run_id, client, got)

    def leave(self) -> None:
        self._has_left = True
        if self._follower:
            self._follower.stop()

    def check_client(self) -> None:
        if self._has_left:
            raise ClientLeft
        if self._is_revoked:
            raise RelayError("unauthorized", "The key has been revoked, or the token has expired.")

    async def _watch_for_disconnect(self) -> None:
        await self.receive()
        self.leave()

    def _revoke(self) -> None:
        self._is_revoked = True
        if self._follower:
            self._follower.stop()
