"""Where a call from outside stands, read from the events of its run."""

from dataclasses import dataclass, field
from typing import Any

from runs_app.events.follow import Frame
from runs_app.events.types import LAST


@dataclass(slots=True)
class CallState:
    run_id: str
    tool_call_id: str = ""
    name: str = ""
    input: Any = None  # As it stands, after any edit.
    is_edited: bool = False
    needs: list[str] = field(default_factory=list)  # The answers that it is waiting for.
    asked_at: int = 0  # The number of the last event that asked for answers, if any did.
    paused_at: int = 0  # The number of the event that paused the run, while it is paused.
    output: Any = None
    is_error: bool = False
    has_result: bool = False
    is_final: bool = False
    is_cancelled: bool = False
    same_as: str = ""  # The run that has the outcome, if this one turned out to be its duplicate.

    def read(self, frames: list[Frame]) -> None:
        for cursor, event in frames:
            self._read(int(cursor), event)

    def _read(self, seq: int, event: Any) -> None:
        self.paused_at, self.is_final = 0, event["type"] in LAST
        match event["type"]:
            case "tool_call":
                self.tool_call_id, self.name = event["tool_call_id"], event["name"]
                self.input = event["input"]
            case "tool_awaiting_approval":
                self.input, self.needs, self.asked_at = event["input"], event["needs"], seq
            case "paused":
                self.paused_at = seq
            case "approval_decided":
                self.needs, self.is_edited = [], self.is_edited or "input" in event
                self.input = event.get("input", self.input)
            case "tool_result":
                self.output, self.is_error = event["output"], event.get("is_error", False)
                self.needs, self.has_result = [], True
            case "text":
                self.same_as = event.get("metadata", {}).get("same_as", "")
            case "done":
                self.is_cancelled = event["finish_reason"] == "cancelled"
        if self.is_final and not self.has_result:
            why = event.get("message", "The call was cancelled before it could run.")
            self.output, self.is_error = {"error": why}, True
