"""OpenAI's chat completions, whole or in chunks."""

from typing import Any

from relay_site.streams.encoders.base import DONE_LINE, Encoder, data_line, failure_of
from runs_app.events.types import Done, RunEvent, UsageTotals
from runs_app.models import Run
from sessions_app.errors import RelayError
from sessions_app.lib.jsontext import Json, dumps, for_wire

RESTART = "\n\n[The answer was interrupted, and starts again.]\n\n"


class Completion(Encoder):
    """The content is the text of each model call, as paragraphs."""

    streams = False
    # OpenAI's SDKs retry a failed request unless told not to, and a retry would run the tools
    # again.
    headers = {"X-Should-Retry": "false"}

    def __init__(self, run: Run, *, model: str, function: str = "", resumes: bool = False) -> None:
        """With `function`, typed output is given as the arguments of a call of that name.

        With `resumes`, the events begin before a pause that an earlier reply ended with.
        """
        super().__init__(run)
        self._function, self._resumes = function, resumes
        self._reported: UsageTotals | None = None  # The usage that earlier replies have given.
        self._model, self._has_failed = model, False
        self._paragraphs: list[list[str]] = [[]]
        self._pending: dict[str, Json] = {}

    def encode(self, cursor: str, event: RunEvent) -> str:
        match event["type"]:
            case "paused" if self._resumes:
                self._reported = self._reported or event["usage"]
            case "text_delta" if not self._function:
                return self._say(event["delta"])
            case "text_reset":
                self._discard_text()
            # A connected agent's final reply may differ from its tokens.
            case "text" if self.run.kind == "connected":
                self._discard_text()
                return self._say(event["text"])
            case "tool_call":
                return self._end_paragraph()
            case "tool_awaiting_approval":
                call = {key: value for key, value in event.items() if key != "type"}
                self._pending[event["tool_call_id"]] = call
            case "approval_decided" | "tool_result":
                self._pending.pop(event["tool_call_id"], None)
            # OpenAI's SDKs raise their own errors for typed output that is refused or cut off.
            case "error" if event["code"] == "invalid_output" and (ending := event.get("details")):
                self._has_failed = True
                return self._conclude(
                    Done(type="done", usage=ending["usage"], finish_reason=ending["finish_reason"])
                )
            case "error":
                return self._fail(failure_of(event))
            case "done":
                return self._conclude(event)
        return ""

    def _conclude(self, done: Done) -> str:
        """A client parses the content of a typed reply, so there the status goes in `refusal`."""
        status, calls, sent = self._status_text(done), self._tool_calls(done), self._end_paragraph()
        fields: Json = {"tool_calls": calls} if calls else {}
        if self.run.output_schema is None:
            sent += self._say(status)
        elif status:
            fields["refusal"] = status
        if earlier := self._reported:
            total: Any = done["usage"]
            usage: Any = {name: total[name] - count for name, count in earlier.items()}
            done = {**done, "usage": usage}
        return sent + self._end(done, fields)

    def _tool_calls(self, done: Done) -> list[Json]:
        """Only calls that the client is to run, and never those of Relay's own tools."""
        if self._function and done.get("output") is not None:
            return [_tool_call(self.run.id.replace("run_", "out_"), self._function, done["output"])]
        waiting = (call for call in self._pending.values() if _is_for_client(call))
        return [_tool_call(call["tool_call_id"], call["name"], call["input"]) for call in waiting]

    def _say(self, text: str) -> str:
        if text:
            self._paragraphs[-1].append(text)
        return ""

    def _discard_text(self) -> None:
        self._paragraphs[-1] = []

    def _end_paragraph(self) -> str:
        if self._paragraphs[-1]:
            self._paragraphs.append([])
        return ""

    def _fail(self, error: RelayError) -> str:
        raise error

    def _end(self, done: Done, fields: Json) -> str:
        content = "\n\n".join("".join(pieces) for pieces in self._paragraphs if pieces)
        message = {"role": "assistant", "content": content or (None if fields else ""), **fields}
        choices = [{"index": 0, "message": message, "finish_reason": _finish_reason(done, fields)}]
        body = self._body("chat.completion", choices)
        return for_wire(body | {"usage": _usage(done["usage"]), "relay": self._outcome(done)})

    def _body(self, kind: str, choices: list[Json]) -> Json:
        return {
            "id": self.run.id.replace("run_", "chatcmpl-"),
            "object": kind,
            "created": int(self.run.created_at.timestamp()),
            "model": self._model,
            "choices": choices,
        }

    def _status_text(self, done: Done) -> str:
        """Say in the content that the run waits or was cancelled, since a chat UI shows nothing
        else.
        """
        if gated := [call for call in self._pending.values() if not _is_for_client(call)]:
            names = ", ".join(dict.fromkeys(call["name"] for call in gated))
            return (
                f"[Waiting for a person's approval of {names}, which has not run. "
                f"The run {self.run.id} goes on once they decide.]"
            )
        return "[The run was cancelled.]" if done["finish_reason"] == "cancelled" else ""

    def _outcome(self, done: Done) -> Json:
        ended = "cancelled" if done["finish_reason"] == "cancelled" else "done"
        ended = "failed" if self._has_failed else ended
        return {
            "run_id": self.run.id,
            "session_id": self.run.session.name,
            "status": "awaiting_approval" if self._pending else ended,
            "pending_approvals": list(self._pending.values()),
            "cost_usd": done["usage"]["cost_usd"],
        }


class CompletionChunks(Completion):
    """The streamed form, in which text that was sent cannot be withdrawn.

    When a model call is retried, nothing is sent while the retry repeats the earlier text. If it
    differs, the client gets `RESTART` and then the new text.
    """

    streams = True

    def __init__(self, run: Run, *, with_usage: bool, **options: Any) -> None:
        super().__init__(run, **options)
        self._with_usage = with_usage
        # Text that was sent and then discarded, and how much of it the retry has repeated.
        self._stale, self._repeated = "", 0

    def opening(self) -> str:
        return self._chunk({"role": "assistant", "content": ""})

    def cut_short(self, error: RelayError) -> str:
        return self._fail(error)

    def _say(self, text: str) -> str:
        if not text:
            return ""
        is_new_paragraph = len(self._paragraphs) > 1 and not (self._paragraphs[-1] or self._stale)
        super()._say(text)
        unsent = self._beyond_stale(text) if self._stale else text
        return self._chunk({"content": "\n\n" * is_new_paragraph + unsent}) if unsent else ""

    def _beyond_stale(self, text: str) -> str:
        expected = self._stale[self._repeated : self._repeated + len(text)]
        if not text.startswith(expected):
            return self._restart()
        self._repeated += len(expected)
        if self._repeated == len(self._stale):
            self._stale = ""
        return text[len(expected) :]

    def _restart(self) -> str:
        self._stale = ""
        return RESTART + "".join(self._paragraphs[-1])

    def _discard_text(self) -> None:
        self._stale, self._repeated = self._stale or "".join(self._paragraphs[-1]), 0
        super()._discard_text()

    def _end_paragraph(self) -> str:
        said_less = self._chunk({"content": self._restart()}) if self._stale else ""
        return said_less + super()._end_paragraph()

    def _fail(self, error: RelayError) -> str:
        return data_line(
            {"error": {"type": error.type, "code": error.code, "message": error.message}}
        )

    def _end(self, done: Done, fields: Json) -> str:
        for index, call in enumerate(fields.get("tool_calls", ())):
            call["index"] = index
        last = self._chunk(fields) if fields else ""
        last += self._chunk({}, _finish_reason(done, fields), relay=self._outcome(done))
        usage = self._body("chat.completion.chunk", []) | {"usage": _usage(done["usage"])}
        return last + (data_line(usage) if self._with_usage else "") + DONE_LINE

    def _chunk(self, delta: Json, finish_reason: str | None = None, **more: Json) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return data_line(self._body("chat.completion.chunk", [choice]) | more)


def _is_for_client(call: Json) -> bool:
    return call.get("needs") == ["result"]


def _tool_call(id: str, name: str, input: Any) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": dumps(input)}}


def _finish_reason(done: Done, fields: Json) -> str:
    """A run that waits only for people ends with `stop`, since the client has nothing to run."""
    if "tool_calls" in fields:
        return "tool_calls"
    reason = done["finish_reason"]
    return reason if reason in ("length", "content_filter") else "stop"


def _usage(usage: UsageTotals) -> Json:
    prompt = usage["tokens_in"] + usage["cache_read_tokens"] + usage["cache_write_tokens"]
    return {
        "prompt_tokens": prompt,
        "completion_tokens": usage["tokens_out"],
        "total_tokens": prompt + usage["tokens_out"],
        "prompt_tokens_details": {"cached_tokens": usage["cache_read_tokens"]},
    }
