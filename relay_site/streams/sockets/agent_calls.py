"""The `tool_call` frames of one agent's socket, and the `tool_result` frames that answer them."""

import asyncio
from collections.abc import Callable

from relay_site.http.errors import as_relay_error
from relay_site.streams.sockets import frames
from relay_site.streams.sockets.outbox import Outbox
from runs_app import service
from runs_app.events.calls import CallState
from sessions_app.errors import invalid
from sessions_app.lib.background import spawn
from sessions_app.lib.jsontext import Json
from skills_app.models import Agent

MAX_ID = 200
_TOO_LARGE = "The call has ended, but its result is over the 1 MiB that a frame can have."


class AgentCalls:
    def __init__(self, agent: Agent, outbox: Outbox, on_stopping: Callable[[], None]) -> None:
        self._agent, self._outbox, self._on_stopping = agent, outbox, on_stopping
        self._awaited: dict[str, asyncio.Task[None]] = {}  # by the id of the call's run

    async def resume(self) -> None:
        """Send the results that the agent's earlier sockets were still waiting for."""
        for call in await service.unanswered_calls(self._agent):
            self._await(call)

    def close(self) -> None:
        for task in self._awaited.values():
            task.cancel()  # Only the waiting stops. The calls go on.

    async def receive(self, event_id: str, frame: Json) -> None:
        """A frame with a `call_id` is always answered by a result, because its agent awaits one."""
        if not (call_id := frames.text_in(frame, "call_id", MAX_ID)):
            raise invalid("call_id", "This field may not be blank.")
        try:
            name, input = frames.text_in(frame, "name", MAX_ID), frame.get("input", {})
            if not isinstance(input, dict):
                raise invalid("input", "This must be an object.")
            run_id = frames.run_id_of(event_id)
            self._await(await service.start_agent_call(self._agent, run_id, call_id, name, input))
        except Exception as exception:
            error = as_relay_error(exception)
            fields = {"output": {"error": error.message}, "is_error": True, "refused": error.code}
            self._outbox.put(_result(event_id, call_id, fields))

    def _await(self, call: service.AgentCall) -> None:
        if call.run_id not in self._awaited:
            self._awaited[call.run_id] = spawn(self._answer(call))

    async def _answer(self, call: service.AgentCall) -> None:
        if not (state := await service.outcome_of(call)):
            return self._on_stopping()  # The agent gets the result when it connects again.
        del self._awaited[call.run_id]
        self._outbox.put(_outcome(call, state))
        return await service.note_departure(self._agent.tenant_id, call.run_id, "", "run")


def _outcome(call: service.AgentCall, state: CallState) -> str:
    """It leaves out the call's input, whose bound values may come from the user's claims."""
    event_id = frames.event_id_of(call.parent_id)
    fields = {"output": state.output, "is_error": state.is_error}
    fields |= {"is_edited": True} if state.is_edited else {}
    if frames.fits(text := _result(event_id, call.call_id, fields)):
        return text
    return _result(event_id, call.call_id, fields | {"output": {"error": _TOO_LARGE}})


def _result(event_id: str, call_id: str, fields: Json) -> str:
    return frames.write({"type": "tool_result", "event_id": event_id, "call_id": call_id, **fields})
