"""The messages endpoint's JSON reply: a turn's events, folded into one object."""

from typing import Any

from relay_site.streams.encoders.base import Encoder, failure_of, message_id
from runs_app.events.types import Done, RunEvent
from runs_app.models import Run
from sessions_app.lib.jsontext import Json, for_wire


class JsonReply(Encoder):
    streams = False

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._calls: dict[str, Json] = {}
        self._pending: dict[str, Json] = {}
        self._context: Json = {"sources": []}
        self._text = self._model = ""

    def encode(self, cursor: str, event: RunEvent) -> str:
        match event["type"]:
            case "context_resolved":
                self._context = _without(event, "type", "tokenEstimate")
            case "tool_call":
                blank = {"output": None, "is_error": False}
                self._calls[event["tool_call_id"]] = _without(event, "type") | blank
            case "tool_awaiting_approval":
                self._pending[event["tool_call_id"]] = _without(event, "type")
                self._calls[event["tool_call_id"]]["input"] = event["input"]
            case "approval_decided" | "tool_result":
                self._pending.pop(event["tool_call_id"], None)
                self._calls[event["tool_call_id"]] |= _without(event, "type", "decision")
            case "paused" | "text":
                self._text = event["text"]
            case "usage":
                self._model = event["model"]
            case "error":
                raise failure_of(event)
            case "done":
                return for_wire(self._body(event))
        return ""

    def _body(self, done: Done) -> Json:
        return {
            "id": message_id(self.run),
            "session_id": self.run.session.name,
            "run_id": self.run.id,
            "role": "assistant",
            "model": self._model,
            "content": [{"type": "text", "text": self._text}],
            "output": done.get("output"),
            "usage": done["usage"],
            "finish_reason": done["finish_reason"],
            "tool_calls": list(self._calls.values()),
            "pending_approvals": list(self._pending.values()),
            "context": self._context,
        }


def _without(event: Any, *keys: str) -> Json:
    return {key: value for key, value in event.items() if key not in keys}
