"""The HTTP consumers that carry a run to a client, in any format."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from django.http import HttpResponse

from relay_site.http.handoff import Consumer
from relay_site.streams.encoders.base import Encoder
from runs_app import service
from runs_app.events.follow import Follower, Frame
from runs_app.events.types import LAST, CallEvent
from runs_app.models import Run
from runs_app.repeats import waiting
from runs_app.tracing import context as tracing
from sessions_app.auth import revocations
from sessions_app.database import retry_db
from sessions_app.errors import RelayError
from sessions_app.lib import logs
from sessions_app.lib.background import spawn

STALL_SECONDS = 30
KEEP_ALIVE = ": keep-alive\n\n"
STREAM_HEADERS = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}

Format = Callable[[Run], Encoder]


class _Sender(Consumer):
    """Sends a run's events until the run ends or, with `ends_at_pause`, until it pauses."""

    ends_at_pause = False

    def __init__(self, credential: revocations.Credential, format: Format) -> None:
        self._credential, self._format = credential, format
        self._is_complete = self._client_left = self._is_revoked = False
        self._has_write = self._has_failed = self._is_answered = False
        self._sends = 0  # Odd while a send is in progress.

    async def send_run(self, run: Run, cursor: str = "") -> None:
        # Pauses from which the run has already resumed do not end the response.
        self._first_pause = run.seq + (run.status != "awaiting_approval")
        self.head["X-Run-Id"] = run.id
        logs.note(run_id=run.id)
        encoder = self._format(run)
        for name, value in encoder.headers.items():
            self.head[name] = value
        with (
            service.follow(run.id, cursor, live_text=encoder.streams) as follower,
            revocations.watching(self._credential, lambda: self._revoke(follower)),
        ):
            leaving = spawn(self._watch_for_disconnect(follower))
            try:
                # A separate task keeps the chain of coroutines that each token resumes short.
                carry = self._stream if encoder.streams else self._answer
                await asyncio.create_task(carry(follower, encoder))
            finally:
                leaving.cancel()

    def _encode(self, frames: list[Frame], encoder: Encoder) -> str:
        if self.ends_at_pause:
            frames = _ended_at_pause(frames, self._first_pause)
        self._is_complete = bool(frames) and frames[-1][1]["type"] in LAST
        if encoder.run.fingerprint:
            self._look_for_writes(frames)
        return "".join([encoder.encode(*frame) for frame in frames])

    def _look_for_writes(self, frames: list[Frame]) -> None:
        for _, event in frames:
            if event["type"] == "tool_call":
                self._has_write |= self._may_write(event)
            self._has_write |= event["type"] == "paused"
            self._has_failed = event["type"] == "error"

    def _may_write(self, call: CallEvent) -> bool:
        return True

    async def _note_answer(self, run: Run) -> None:
        """Before the answer's end goes out, so that an equal request after it is a new run.

        An error is no answer, because clients retry it.
        """
        has_acted = self._has_write or run.has_writes or run.kind == "connected"
        if run.fingerprint and has_acted and not self._has_failed:
            await retry_db(lambda: service.note_answer(run.id, is_sent=True))
            if self._client_left:
                await retry_db(lambda: service.note_answer(run.id, is_sent=False))
        # Decided now, because the server also reports a disconnect once a response is complete.
        self._is_answered = not (self._has_failed or self._client_left)

    async def _answer(self, follower: Follower, encoder: Encoder) -> None:
        async for frames in follower:
            text = self._encode(frames, encoder)
            if self._is_complete:
                await self._note_answer(encoder.run)
                return await self.respond(HttpResponse(text, content_type="application/json"))
        raise self._why_cut_short()

    def _why_cut_short(self) -> RelayError:
        if self._is_revoked:
            return RelayError("unauthorized", "The key has been revoked, or the token has expired.")
        return RelayError(
            "unavailable", "This process is stopping. The run goes on.", retry_after=1
        )

    async def _stream(self, follower: Follower, encoder: Encoder) -> None:
        for name, value in STREAM_HEADERS.items():
            self.head[name] = value
        await self.begin("text/event-stream")
        await self.send_body(encoder.opening().encode(), more_body=True)
        try:
            async with asyncio.timeout(None) as timeout:
                self._watch_for_stall(timeout, self._sends)
                async for frames in follower:
                    text = self._encode(frames, encoder)
                    if self._is_complete:
                        await self._note_answer(encoder.run)
                    await self._send_text(text if frames else KEEP_ALIVE)
                    if self._is_complete:
                        return
                await self.send_body(encoder.cut_short(self._why_cut_short()).encode())
        except TimeoutError:
            return  # The response is unfinished, so the server closes the connection.
        finally:
            self._watchdog.cancel()

    async def _send_text(self, text: str) -> None:
        self._sends += 1
        body, more = text.encode(), not self._is_complete
        await self.base_send({"type": "http.response.body", "body": body, "more_body": more})
        self._sends += 1

    def _watch_for_stall(self, timeout: asyncio.Timeout, sends_before: int) -> None:
        """Drop a client that has stopped reading. It can resume from its last id."""
        if self._sends % 2 and self._sends == sends_before:
            timeout.reschedule(0)
        loop = asyncio.get_running_loop()
        self._watchdog = loop.call_later(STALL_SECONDS, self._watch_for_stall, timeout, self._sends)

    async def _watch_for_disconnect(self, follower: Follower) -> None:
        await self.receive()
        self._client_left = True
        follower.stop()

    def _revoke(self, follower: Follower) -> None:
        self._is_revoked = True
        follower.stop()


def _ended_at_pause(frames: list[Frame], first_pause: int) -> list[Frame]:
    for at, (cursor, event) in enumerate(frames):
        if event["type"] == "paused" and int(cursor) >= first_pause:
            return [
                *frames[: at + 1],
                (cursor, {"type": "usage", "usage": event["usage"], "model": event["model"]}),
                (cursor, {"type": "done", "usage": event["usage"], "finish_reason": "tool_calls"}),
            ]
    return frames


class RunConsumer(_Sender):
    """Sends a run that exists, from a cursor."""

    def __init__(
        self, credential: revocations.Credential, format: Format, run: Run, cursor: str = ""
    ) -> None:
        super().__init__(credential, format)
        self._run, self._cursor = run, cursor

    async def handle(self, body: bytes) -> None:
        await self.send_run(self._run, self._cursor)


class TurnConsumer(RunConsumer):
    ends_at_pause = True


class MessageConsumer(_Sender):
    """Starts a run, and sends its events until it ends or pauses."""

    ends_at_pause = True
    # The number of waiting clients for each run id. A client that disconnects must not cancel a run
    # that its own retry has joined.
    _clients: ClassVar[Counter[str]] = Counter()

    def __init__(
        self, prepared: service.PreparedRun, format: Format, on_disconnect: str | None = None
    ) -> None:
        super().__init__(prepared.caller, format)
        self._prepared = prepared
        self._on_disconnect = on_disconnect or (
            "continue" if prepared.request.idempotency_key else None
        )

    async def handle(self, body: bytes) -> None:
        if (
            self._prepared.evidence.fingerprint
            and self._on_disconnect != "continue"
            and await self._has_left()
        ):
            return  # This request was held up, and a retry of it may have been answered already.
        run = None
        try:
            with waiting(self._prepared.evidence) as evidence:
                parent = tracing.in_headers(self.scope["headers"])
                run = await service.start(replace(self._prepared, evidence=evidence), parent)
                self._clients[run.id] += 1
                await self.send_run(run)
        finally:
            if run:
                await self._leave(run, evidence.client)

    async def _leave(self, run: Run, client: str) -> None:
        is_last = self._remove_client(run)
        if client and not self._is_answered:
            await retry_db(service.note_client_gone, run.id, client)
        if is_last and not self._is_complete and (self._client_left or self._is_revoked):
            await self._abandon(run)

    def _remove_client(self, run: Run) -> bool:
        """Returns whether no other client of this process is waiting for the run."""
        if others := self._clients.pop(run.id) - 1:
            self._clients[run.id] = others
        return not others

    async def _has_left(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(0):
                await self.receive()
                return True
        return False

    async def _abandon(self, run: Run) -> None:
        """Cancel the run of a client that has disconnected.

        Closing a stream means "stop". Leaving a JSON request is usually a time-out, so that run is
        cancelled only if it has not acted yet.
        """
        if self._on_disconnect == "continue":
            return
        means_stop = self._on_disconnect or self.has_begun or self._is_revoked
        await retry_db(
            lambda: service.cancel_abandoned(run.tenant_id, run.id, unless_acted=not means_stop)
        )

    def _may_write(self, call: CallEvent) -> bool:
        spec = self._prepared.plan and self._prepared.plan.spec_of(call["name"])
        return bool(
            spec and isinstance(call["input"], dict) and not spec.is_read_only(call["input"])
        )
