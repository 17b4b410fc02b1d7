"""The AI SDK's UI message stream. A run is one assistant message, and a model call one step."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from relay_site.streams.encoders.base import DONE_LINE, Encoder, data_line, failure_of, message_id
from runs_app.events.types import ApprovalDecided, AwaitingApproval, Done, RunEvent, ToolResult
from runs_app.models import Run
from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json

_FINISH_REASONS = {
    "stop": "stop",
    "length": "length",
    "content_filter": "content-filter",
    "tool_calls": "tool-calls",
}


class UiChunks(Encoder):
    headers = {"X-Vercel-AI-UI-Message-Stream": "v1"}

    def __init__(self, run: Run, *, handed_over: Collection[str] = ()) -> None:
        """`handed_over` has the ids of client tools' calls that the client was already given."""
        super().__init__(run)
        self._handed_over = handed_over
        self._for_client: dict[str, AwaitingApproval] = {}  # Calls that wait for its result.
        self._steps = 0
        self._step_is_over = True
        self._text: list[str] = []  # The deltas of the text part that is open.
        self._names: dict[str, str] = {}
        self._denied: set[str] = set()
        self._inputs: dict[str, Any] = {}  # as the client has them
        self._requests: Counter[str] = Counter()
        self._with_needs: set[str] = set()
        self._sources: set[str] = set()

    def opening(self) -> str:
        metadata = {"run_id": self.run.id}
        return data_line(
            {"type": "start", "messageId": message_id(self.run), "messageMetadata": metadata}
        )

    def encode(self, cursor: str, event: RunEvent) -> str:
        text = "".join(map(data_line, self.chunks(event)))
        return text + DONE_LINE if event["type"] in ("done", "error") else text

    def cut_short(self, error: RelayError) -> str:
        return data_line(_error(error)) + DONE_LINE

    def chunks(self, event: RunEvent) -> Iterator[Json]:
        match event["type"]:
            case "text_delta":
                yield from self._say(event["delta"])
            case "context_resolved":
                yield from self._cite(event.get("documents", []))
            case "text_reset":
                yield from self._discard_text()
            # A connected agent's final reply may differ from the tokens that it streamed.
            case "text" if self.run.kind == "connected" and event["text"] != "".join(self._text):
                yield from self._discard_text()
                yield from self._say(event["text"])
            case "tool_call":
                yield from self._end_text()
                yield from self._begin_step()
                self._inputs[event["tool_call_id"]] = event["input"]
                yield _call(event["tool_call_id"], event["name"], event["input"])
            case "tool_awaiting_approval" if event.get("needs") == ["result"]:
                self._for_client[event["tool_call_id"]] = event
            case "tool_awaiting_approval":
                yield from self._request(event)
            case "approval_decided":
                yield from self._decided(event)
            case "tool_result":
                self._step_is_over = True
                yield from self._say_needs(event["tool_call_id"], [])
                # The client would otherwise take the result for its own, and send it again.
                was_clients = self._for_client.pop(event["tool_call_id"], None)
                yield self._result(event) | ({"providerExecuted": True} if was_clients else {})
            case "error":
                yield from self._end_text()
                yield _error(failure_of(event))
            case "done":
                yield from self._finish(event)

    def _cite(self, documents: list[Json]) -> Iterator[Json]:
        """The documents that the model was given. A run that began again names each only once."""
        for document in documents:
            if (id := str(document["id"])) not in self._sources:
                self._sources.add(id)
                yield {
                    "type": "source-document",
                    "sourceId": id,
                    "mediaType": "text/plain",
                    "title": str(document.get("name", id)),
                    "providerMetadata": {"relay": {"places": document["places"]}},
                }

    def hand_over(self) -> Iterator[Json]:
        """Have the client run its tools. This comes last, so that no replay runs one again."""
        for id, event in self._for_client.items():
            if id not in self._handed_over:
                yield _call(id, event["name"], event["input"]) | {"providerExecuted": False}

    def _begin_step(self) -> Iterator[Json]:
        if self._step_is_over:
            yield from self._end_step()
            self._steps, self._step_is_over = self._steps + 1, False
            yield {"type": "start-step"}

    def _end_step(self) -> Iterator[Json]:
        if self._steps:
            yield {"type": "finish-step"}

    def _say(self, text: str) -> Iterator[Json]:
        if not self._text:
            yield from self._begin_step()
            yield {"type": "text-start", "id": str(self._steps)}
        self._text.append(text)
        yield {"type": "text-delta", "id": str(self._steps), "delta": text}

    def _discard_text(self) -> Iterator[Json]:
        if self._text:
            self._text = []
            yield {"type": "reset-step"}

    def _end_text(self) -> Iterator[Json]:
        if self._text:
            self._text = []
            yield {"type": "text-end", "id": str(self._steps)}

    def _request(self, event: AwaitingApproval) -> Iterator[Json]:
        """The first request for a call has the call's id. Each later one has an id of its own."""
        id, needs = event["tool_call_id"], event.get("needs", [])
        self._names[id] = event["name"]
        if self._inputs.setdefault(id, event["input"]) != event["input"]:  # It is bound or edited.
            self._inputs[id] = event["input"]
            yield _call(id, event["name"], event["input"])
        self._requests[id] += 1
        if "confirm" in needs:
            self._with_needs.add(id)
        why = {"reason": event["reason"]} if "reason" in event else {}
        yield from self._say_needs(id, needs, **why)
        yield {
            "type": "tool-approval-request",
            "approvalId": self._approval_id(id),
            "toolCallId": id,
            **why,
        }

    def _approval_id(self, call_id: str) -> str:
        count = self._requests[call_id]
        return f"{call_id}:{count - 1}" if count > 1 else call_id

    def _say_needs(self, id: str, needs: list[str], **why: str) -> Iterator[Json]:
        """A call that the user is asked to confirm has a data part that says whose turn it is."""
        if id in self._with_needs:
            yield {
                "type": "data-needs",
                "id": id,
                "data": {"toolCallId": id, "needs": needs, **why},
            }

    def _decided(self, event: ApprovalDecided) -> Iterator[Json]:
        id, approved = event["tool_call_id"], event["decision"] == "approved"
        # Without the name, an earlier stream already sent this input.
        if "input" in event and id in self._names:
            yield _call(id, self._names[id], event["input"])
        if not approved:
            self._denied.add(id)
        yield {
            "type": "tool-approval-response",
            "approvalId": self._approval_id(id),
            "approved": approved,
            **({"reason": "expired"} if event["decision"] == "expired" else {}),
        }

    def _result(self, event: ToolResult) -> Json:
        call = {"toolCallId": event["tool_call_id"]}
        if event["tool_call_id"] in self._denied:
            return {"type": "tool-output-denied", **call}
        if event.get("is_error"):
            return {"type": "tool-output-error", **call, "errorText": _error_text(event["output"])}
        return {"type": "tool-output-available", **call, "output": event["output"]}

    def _finish(self, done: Done) -> Iterator[Json]:
        yield from self._end_text()
        yield from self.hand_over()
        yield from self._end_step()
        yield {
            "type": "finish",
            "finishReason": _FINISH_REASONS.get(done["finish_reason"], "other"),
            "messageMetadata": {key: value for key, value in done.items() if key != "type"},
        }


def read_approval_id(approval_id: str) -> tuple[str, int]:
    """The call's id, and the number from 0 of the request that was made for it."""
    later = re.fullmatch(r"(.+):([0-9]{1,6})", approval_id)
    return (later[1], int(later[2])) if later else (approval_id, 0)


def _call(id: str, name: str, input: Any) -> Json:
    """`providerExecuted` tells the client not to run the call itself."""
    call = {"toolCallId": id, "toolName": name, "input": input, "providerExecuted": True}
    return {"type": "tool-input-available", **call}


def _error(error: RelayError) -> Json:
    return {"type": "error", "errorText": error.message}


def _error_text(output: Any) -> str:
    match output:
        case {"error": str(words), **others} if not others:
            return words
    return jsontext.dumps(output)
