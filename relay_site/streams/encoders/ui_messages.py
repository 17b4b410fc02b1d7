"""Turns each stored run into two `useChat` messages: the user's, and the assistant's answer."""

from collections.abc import Iterator

from relay_site.http.downloads import content_url
from relay_site.streams.encoders.base import message_id
from relay_site.streams.encoders.ui_chunks import UiChunks, read_approval_id
from runs_app.events.follow import Reader
from runs_app.events.types import Entry
from runs_app.models import Event, Run
from sessions_app.lib.jsontext import Json
from sessions_app.parts import Part, TextPart, text_block


def messages_of(runs: list[Run], metadata: dict[str, Json]) -> Iterator[Json]:
    """`metadata` is for each run's user message. An answer stays exactly as it was streamed."""
    logs: dict[str, list[Entry]] = {run.id: [] for run in runs}
    events = Event.objects.filter(run_id__in=logs).order_by("run_id", "seq")
    for run_id, seq, event in events.values_list("run_id", "seq", "data"):
        logs[run_id].append((seq, event))
    for run in runs:
        parts = list(map(_ui_part, run.parts))
        yield {"id": run.id, "role": "user", "parts": parts, "metadata": metadata.get(run.id)}
        yield _answer_of(run, logs[run.id])


def _ui_part(part: Part) -> Json:
    if isinstance(part, TextPart):
        return text_block(part.text)
    url = content_url(part.file_id)
    return {"type": "file", "mediaType": part.media_type, "filename": part.name, "url": url}


def _answer_of(run: Run, log: list[Entry]) -> Json:
    reader, encoder, answer = Reader(), UiChunks(run), _Answer(run)
    reader.read_stored(log)
    for _, event in reader.take():
        for chunk in encoder.chunks(event):
            answer.add(chunk)
    for chunk in encoder.hand_over():
        answer.add(chunk)
    return answer.message()


class _Answer:
    def __init__(self, run: Run) -> None:
        self._id = message_id(run)
        self._metadata: Json = {"run_id": run.id}
        self._parts: list[Json] = []
        self._calls: dict[str, Json] = {}

    def message(self) -> Json:
        parts, metadata = self._parts, self._metadata
        return {"id": self._id, "role": "assistant", "metadata": metadata, "parts": parts}

    def add(self, chunk: Json) -> None:
        match chunk["type"]:
            case "start-step":
                self._parts.append({"type": "step-start"})
            case "text-start":
                self._parts.append({"type": "text", "text": "", "state": "streaming"})
            case "text-delta":
                self._parts[-1]["text"] += chunk["delta"]
            case "text-end":
                self._parts[-1]["state"] = "done"
            case "reset-step":
                self._parts.pop()
            case "finish":
                self._metadata |= chunk["messageMetadata"]
            case "error":
                self._metadata["error"] = chunk["errorText"]
            case "source-document":
                self._parts.append(chunk)
            case "data-needs":
                if earlier := [part for part in self._parts if part.get("id") == chunk["id"]]:
                    earlier[0].update(chunk)
                else:
                    self._parts.append(chunk)
            case kind if kind.startswith("tool-"):
                self._call(chunk).update(_changes_to_call(chunk))

    def _call(self, chunk: Json) -> Json:
        id = chunk.get("toolCallId") or read_approval_id(chunk["approvalId"])[0]
        if id not in self._calls:
            self._calls[id] = {"type": f"tool-{chunk['toolName']}", "toolCallId": id}
            self._parts.append(self._calls[id])
        return self._calls[id]


def _changes_to_call(chunk: Json) -> Json:
    match chunk["type"]:
        case "tool-approval-request":
            why = {"requestReason": chunk["reason"]} if "reason" in chunk else {}
            return {"state": "approval-requested", "approval": {"id": chunk["approvalId"], **why}}
        case "tool-approval-response":
            approval = {"id": chunk["approvalId"], "approved": chunk["approved"]}
            approval |= {"reason": chunk["reason"]} if "reason" in chunk else {}
            return {"state": "approval-responded", "approval": approval}
    kept = chunk.keys() & {"input", "output", "errorText", "providerExecuted"}
    return {"state": chunk["type"].removeprefix("tool-"), **{key: chunk[key] for key in kept}}
