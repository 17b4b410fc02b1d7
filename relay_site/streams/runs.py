"""The HTTP consumers that carry a run to a client, in any format."""

import asyncio
from collections.abc import Callable

from django.http import HttpResponse

from relay_site.streams.encoder import Encoder
from relay_site.streams.handoff import Consumer
from runs_app import service
from runs_app.cursor import Frame
from runs_app.events import LAST
from runs_app.follow import Follower
from runs_app.models import Run
from sessions_app import logs, revocations
from sessions_app.background import spawn
from sessions_app.database import patiently
from sessions_app.errors import RelayError

STALL_SECONDS = 30
KEEP_ALIVE = ": keep-alive\n\n"
STREAM_HEADERS = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}

Format = Callable[[Run], Encoder]


class _Sender(Consumer):
    """Sends a run's events until it is final or, with `ends_at_pause`, waits for a decision."""

    ends_at_pause = False

    def __init__(self, credential: revocations.Credential, format: Format) -> None:
        self._credential, self._format = credential, format
        self._is_complete = self._client_left = self._is_revoked = False
        self._sends = 0  # odd while one is under way

    async def send_run(self, run: Run, cursor: str = "") -> None:
        # It passes over the pauses that the run has already come out of.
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
            leaving = spawn(self._notice_leaving(follower))
            try:
                # A task of its own, so that each token resumes a short chain of coroutines.
                carry = self._stream if encoder.streams else self._answer
                await asyncio.create_task(carry(follower, encoder))
            finally:
                leaving.cancel()

    def _encode(self, frames: list[Frame], encoder: Encoder) -> str:
        if self.ends_at_pause:
            frames = _ended_at_pause(frames, self._first_pause)
        self._is_complete = bool(frames) and frames[-1][1]["type"] in LAST
        return "".join([encoder.encode(*frame) for frame in frames])

    async def _answer(self, follower: Follower, encoder: Encoder) -> None:
        async for frames in follower:
            text = self._encode(frames, encoder)
            if self._is_complete:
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
            async with asyncio.timeout(None) as patience:
                self._watch_for_stall(patience, self._sends)
                async for frames in follower:
                    text = self._encode(frames, encoder)
                    await self._send_text(text if frames else KEEP_ALIVE)
                    if self._is_complete:
                        return
                await self.send_body(encoder.cut_short(self._why_cut_short()).encode())
        except TimeoutError:
            return  # unfinished, so the server closes the connection
        finally:
            self._watchdog.cancel()

    async def _send_text(self, text: str) -> None:
        self._sends += 1
        body, more = text.encode(), not self._is_complete
        await self.base_send({"type": "http.response.body", "body": body, "more_body": more})
        self._sends += 1

    def _watch_for_stall(self, patience: asyncio.Timeout, sends_before: int) -> None:
        """Drop a client that has stopped reading. It can resume from its last id."""
        if self._sends % 2 and self._sends == sends_before:
            patience.reschedule(0)
        loop = asyncio.get_running_loop()
        self._watchdog = loop.call_later(
            STALL_SECONDS, self._watch_for_stall, patience, self._sends
        )

    async def _notice_leaving(self, follower: Follower) -> None:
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
    """Starts a run, and sends its turn."""

    ends_at_pause = True

    def __init__(self, order: service.Order, format: Format, *, cancel_on_disconnect: bool) -> None:
        super().__init__(order.caller, format)
        self._order, self._cancels = order, cancel_on_disconnect

    async def handle(self, body: bytes) -> None:
        run = await service.start(self._order)
        try:
            await self.send_run(run)
        finally:
            if self._cancels and not self._is_complete and (self._client_left or self._is_revoked):
                await patiently(lambda: service.cancel(run.tenant_id, run.id, unless_paused=True))
