"""`/v1/ws/agent`: a connected agent is sent events, and sends tokens, calls, usage and replies."""

import asyncio
import re
from contextlib import AbstractAsyncContextManager, suppress
from typing import Literal

import msgspec
from django.conf import settings

from relay_site.streams.sockets import frames
from relay_site.streams.sockets.agent_calls import AgentCalls
from relay_site.streams.sockets.base import STOPPING, Socket
from runs_app import service
from runs_app.envelopes import AgentReply, Envelope, UsageReport, agent_failure
from runs_app.models import Run
from runs_app.providers.base import MAX_COUNT
from runs_app.tracing import context as tracing
from sessions_app.errors import RelayError, invalid
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.configuration.agent_tokens import AgentCaller, authenticate_agent

MAX_EVENT_ID = MAX_CODE = 200
MAX_ERROR_CHARACTERS = 2000
MAX_METADATA_BYTES = 65_536

_MODEL = re.compile(r"[!-~]{1,150}")
_METADATA_TYPES = {"tokens_used": (int, float), "model": (str,), "latency_ms": (int, float)}


class _Token(msgspec.Struct):
    """Nearly every frame is a token, so tokens have a fast decoder of their own."""

    type: Literal["token"]
    event_id: str
    token: str


class _Subject(msgspec.Struct):
    """Decoding this skips the rest of a frame without building it."""

    event_id: str


_decode_token = msgspec.json.Decoder(_Token).decode


class AgentSocket(Socket[AgentCaller]):
    def authenticate(self) -> AgentCaller:
        return authenticate_agent(self.token)

    def before_accepting(self) -> AbstractAsyncContextManager[object]:
        self._connection = service.connect_agent(self.caller.agent, self)
        return self._connection.online()

    async def serve(self) -> None:
        self._ping_later()
        self._calls = AgentCalls(self.caller.agent, self.outbox, lambda: self.hang_up(STOPPING))
        try:
            with self._connection.taking_events():
                await self._calls.resume()
                await super().serve()
        finally:
            self._calls.close()
            self._heartbeat.cancel()

    def send_event(self, run: Run, app: str, envelope: Envelope, tools: list[Json]) -> None:
        frame: Json = {"type": "event", "event_id": frames.event_id_of(run.id), "app_id": app}
        frame |= {"user_id": run.user_id or None, "tools": tools}
        frame["session_key"] = f"relay:{app}:{envelope.thread}"
        if run.replaces:
            frame["replaces"] = frames.event_id_of(run.replaces)
        self.outbox.put(frames.with_payload(frame | tracing.headers_for(run), envelope))

    def send_cancel(self, run_id: str) -> None:
        frame = {"type": "cancel", "event_id": frames.event_id_of(run_id)}
        self.outbox.put(frames.write(frame))

    def _ping_later(self) -> None:
        def ping() -> None:
            self.outbox.put(frames.PING)
            self._ping_later()

        loop = asyncio.get_running_loop()
        self._heartbeat = loop.call_later(settings.RELAY_AGENT_PING_SECONDS, ping)

    async def handle(self, text: str) -> None:
        try:
            frame = _decode_token(text)
        except (msgspec.MsgspecError, RecursionError):
            return await self._act(await frames.parse(text))
        return await self._say(frame.event_id, jsontext.clean_text(frame.token))

    async def handle_oversized(self, text: str) -> None:
        """Fail the frame's event now, so that the app need not wait for the timeout."""
        with suppress(msgspec.MsgspecError, RecursionError):
            event_id = msgspec.json.decode(text, type=_Subject).event_id
            failure = agent_failure("AGENT_ERROR", "The agent sent a frame over 1 MiB.")
            await self._connection.send(frames.run_id_of(event_id), failure)
        await super().handle_oversized(text)

    async def _act(self, frame: Json) -> None:
        match frame.get("type"):
            case "token" | "reply" | "error" | "tool_call" | "usage":
                event_id = frames.text_in(frame, "event_id", MAX_EVENT_ID)
                try:
                    await self._receive_output(event_id, frame)
                except RelayError as error:
                    self.refuse(error, event_id=event_id)
            case "ping":
                self.outbox.put(frames.PONG)
            case "pong":
                pass
            case _:
                raise invalid(
                    "type", "Choose one of: token, reply, error, tool_call, usage, ping, pong."
                )

    async def _receive_output(self, event_id: str, frame: Json) -> None:
        if frame["type"] == "token":
            await self._say(event_id, frames.text_in(frame, "token"))
        elif frame["type"] == "tool_call":
            await self._calls.receive(event_id, frame)
        elif frame["type"] == "usage":
            await self._connection.report(frames.run_id_of(event_id), _usage_in(frame))
        elif frame["type"] == "reply" and frame.get("done") is False:
            await self._say(event_id, frames.text_in(frame, "content"))
        else:
            ending = _answer_in(frame) if frame["type"] == "reply" else _failure_in(frame)
            await self._connection.send(frames.run_id_of(event_id), ending)

    async def _say(self, event_id: str, token: str) -> None:
        await self._connection.send(frames.run_id_of(event_id), token)


def _usage_in(frame: Json) -> UsageReport:
    if not _MODEL.fullmatch(model := frames.text_in(frame, "model")):
        raise invalid("model", "A model's name has 1 to 150 visible ASCII characters.")
    tokens: Json = {name: frame.get(name) for name in ("tokens_in", "tokens_out")}
    tokens |= {name: frame.get(name, 0) for name in ("cache_read_tokens", "cache_write_tokens")}
    for name, count in tokens.items():
        if type(count) is not int or not 0 <= count <= MAX_COUNT:
            raise invalid(name, f"This must be a whole number from 0 to {MAX_COUNT:,}.")
    has_id = frame.get("usage_id") is not None
    return UsageReport(model, tokens, frames.text_in(frame, "usage_id", MAX_CODE) if has_id else "")


def _answer_in(frame: Json) -> AgentReply:
    """Invalid metadata is dropped, so that it does not cost the app its reply."""
    metadata = frame.get("metadata")
    if not isinstance(metadata, dict) or len(jsontext.encode(metadata)) > MAX_METADATA_BYTES:
        metadata = {}
    valid = {
        name: value
        for name, value in metadata.items()
        if name not in _METADATA_TYPES or type(value) in _METADATA_TYPES[name]
    }
    return AgentReply(frames.text_in(frame, "content"), valid)


def _failure_in(frame: Json) -> RelayError:
    message = str(frame.get("error") or "The agent failed.")[:MAX_ERROR_CHARACTERS]
    code = str(frame.get("code") or "AGENT_ERROR")[:MAX_CODE]
    return agent_failure("AGENT_ERROR", message, agent_code=code)
