"""The consumers that answer an MCP client's tool call, at once or after a wait."""

import asyncio
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

from django.http import HttpResponse

from relay_site.http.errors import as_relay_error, error_response
from relay_site.http.handoff import Consumer, slow_down
from relay_site.streams.calls import CallConsumer
from relay_site.streams.encoders.base import data_line
from relay_site.streams.mcp import confirmations, results
from relay_site.streams.mcp.messages import INTERNAL_ERROR, NAMESPACE, Message, is_id
from relay_site.streams.runs import KEEP_ALIVE, STREAM_HEADERS
from runs_app import service
from runs_app.models import Run
from runs_app.tracing.context import Carrier
from sessions_app.auth.callers import Caller
from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.lib.bus import bus
from sessions_app.lib.jsontext import Json

# A call that ends sooner, and waits for nobody, is answered with plain JSON.
PROGRESS_SECONDS = 3


def json_reply(body: Json, status: int = 200) -> HttpResponse:
    return HttpResponse(jsontext.encode(body), status=status, content_type="application/json")


def cancel_topic(caller: Caller, session_id: str, request_id: Any) -> str:
    return f"mcp-cancel:{caller.key_id}:{session_id}:{request_id!r}"


class McpCall(CallConsumer):
    """Waits for the outcome for `wait_s` seconds, and then says that the call is pending."""

    def __init__(
        self,
        caller: Caller,
        call: service.PreparedRun | Run,
        message: Message,
        *,
        wait_s: float,
        streams: bool,
        asks_user: bool = True,
    ) -> None:
        super().__init__(caller, call)
        self._message, self._streams, self._asks_user = message, streams, asks_user
        self._give_up_at = time.monotonic() + wait_s
        self._asked_at = self._progress = 0

    def trace_carriers(self) -> list[Carrier]:
        return [self._message.meta, *super().trace_carriers()]

    async def handle(self, body: bytes) -> None:
        # A client with a session may give up on a request and leave its connection open.
        session_id = self._message.session_id
        topic = cancel_topic(self.caller, session_id, self._message.id)
        with bus.listening(topic, lambda _: self.leave()) if session_id else nullcontext():
            try:
                await super().handle(body)
            except Exception as error:
                await self._fail(as_relay_error(error))

    async def answer(self, run: Run) -> None:
        has_begun_earlier = run.seq > 0 and self._message.method == "tools/call"
        await self._wait(PROGRESS_SECONDS, lambda: self.is_paused)
        if early := self._early_result(run):
            return await self._send_without_outcome(early)
        while not self.state.is_final:
            seconds = self._give_up_at - time.monotonic()
            if not (self.is_kept or self.state.asked_at):
                seconds = PROGRESS_SECONDS  # Asking again would start this read anew.
            if seconds <= 0:
                return await self._send_without_outcome(results.pending(self.state))
            await self._report()
            seen = (self.state.asked_at, self.state.paused_at)
            await self._wait(
                min(seconds, PROGRESS_SECONDS),
                lambda seen=seen: (self.state.asked_at, self.state.paused_at) != seen,  # type: ignore[misc]
            )
            if early := self._early_result(run):
                return await self._send_without_outcome(early)
        is_repeat = has_begun_earlier and bool(run.fingerprint) and not self.state.asked_at
        await self._send(self._reply(results.outcome(self.state, is_repeat=is_repeat)))
        return await self.depart("outcome")

    def _early_result(self, run: Run) -> Json | None:
        """A result that ends the request, from which the client carries on by itself."""
        message, state = self._message, self.state
        if not message.is_stateless:
            is_task = message.method == "tools/call" and "task" in message.params
            return {"task": results.task(run, state, message)} if is_task else None
        if self._is_users_turn:
            return {
                "resultType": "input_required",
                "inputRequests": {confirmations.KEY: confirmations.ask(state)},
                "requestState": confirmations.ticket(state, self.caller),
            }
        if message.client.has_tasks and not state.is_final:
            return {"resultType": "task"} | results.task(run, state, message)
        return None

    @property
    def _is_users_turn(self) -> bool:
        return (
            self._asks_user and self.is_paused and confirmations.is_due(self.state, self._message)
        )

    async def _wait(self, seconds: float, is_enough: Callable[[], bool]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.until(is_enough)

    async def _report(self) -> None:
        """Send progress and, to a client with a session, the question for its user."""
        if not self._streams:
            return
        if not self.has_begun:
            for name, value in STREAM_HEADERS.items():
                self.head[name] = value
            await self.begin("text/event-stream")
        text, state = KEEP_ALIVE, self.state
        if is_id(token := self._message.meta.get("progressToken")):
            self._progress += 1
            told = {"progress": self._progress, "message": results.progress_of(state)}
            params = {"progressToken": token, **told}
            text = data_line(
                {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}
            )
        if self._is_users_turn and self._asked_at != state.asked_at:
            self._asked_at, question = state.asked_at, confirmations.ask(state)
            question["params"] |= self._related_task
            id = confirmations.ticket(state, self.caller)
            text += data_line({"jsonrpc": "2.0", "id": id, **question})
        await self.send_body(text.encode(), more_body=True)

    @property
    def _related_task(self) -> Json:
        if self._message.method != "tasks/result":
            return {}
        return {"_meta": {f"{NAMESPACE}related-task": {"taskId": self._message.params["taskId"]}}}

    def _reply(self, result: Json) -> Json:
        return self._message.reply(result | self._related_task)

    async def _send_without_outcome(self, result: Json) -> None:
        await self.depart("nothing")  # First, because the client may ask again at once.
        await self._send(self._reply(result))

    async def _send(self, body: Json) -> None:
        if self.has_begun:
            await self.send_body(data_line(body).encode())
        else:
            await self.respond(json_reply(body))

    async def _fail(self, error: RelayError) -> None:
        """A refusal goes into the result, where the model reads it and the connection survives."""
        if error.status == 401 and not self.has_begun:
            raise error
        await slow_down(error_response(error, ""))
        if error.status == 401 or error.code == "internal":
            failure = {"code": INTERNAL_ERROR, "message": error.message}
            return await self._send({"jsonrpc": "2.0", "id": self._message.id, "error": failure})
        if error.code == "unavailable" and hasattr(self, "state"):
            return await self._send(self._reply(results.pending(self.state)))
        output: Json = {"error": error.message, "code": error.code}
        output |= {"retry_after_s": round(error.retry_after, 1)} if error.retry_after else {}
        return await self._send(self._message.reply(results.tool_result(output, is_error=True)))


class TaskOutcome(Consumer):
    """Sends a task that holds its call's outcome. From then on, an equal call is a new one."""

    def __init__(self, run: Run, reply: Json) -> None:
        self._run, self._reply = run, reply

    async def handle(self, body: bytes) -> None:
        await self.respond(json_reply(self._reply))
        if self._run.fingerprint:
            await service.note_departure(self._run.tenant_id, self._run.pk, "", "outcome")
