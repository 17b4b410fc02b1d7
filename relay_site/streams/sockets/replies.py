"""Turns a run's events into the frames that are sent to its app."""

from django.utils import timezone

from relay_site.streams.encoders.base import failure_of
from relay_site.streams.sockets import frames
from runs_app.envelopes import Envelope
from runs_app.events.types import Done, RunEvent
from runs_app.models import Run
from sessions_app.errors import RelayError
from sessions_app.lib.jsontext import Json, dumps

# A longer token, such as a replayed answer, is split. An escaped character takes up to six bytes.
TOKEN_CHARACTERS = 150_000

_TOKENS_USED = ("tokens_in", "tokens_out", "cache_read_tokens", "cache_write_tokens")


class Replies:
    def __init__(self, run: Run, app: str) -> None:
        self.run = run
        self._envelope = Envelope.of(run)
        self._session_key = self._envelope.session_key(run.agent, app)
        self._about: Json = {"event_id": frames.event_id_of(run.id), "agent_id": run.agent}
        self._token_head = self._frame("token")[:-1] + ',"token":'
        self._text = self._model = ""
        self._agents_metadata: Json = {}

    def accepted(self, client_id: str | None) -> str:
        fields = {"session_key": self._session_key, "run_id": self.run.id, "client_id": client_id}
        return self._frame("accepted", status="accepted", **fields)

    def reset(self) -> str:
        return self._frame("token_reset")

    def encode(self, event: RunEvent) -> list[str]:
        match event["type"]:
            case "text_delta":
                return self._tokens(event["delta"])
            case "text_reset":
                return [self.reset()]
            case "tool_awaiting_approval":
                return [frames.write({**event, **self._about, "type": "awaiting_approval"})]
            case "usage":
                self._model = event["model"]
            case "text":
                self._text, self._agents_metadata = event["text"], event.get("metadata", {})
            case "error":
                return [frames.refusal(failure_of(event), **self._about)]
            case "done":
                return [self._ending(event)]
        return []

    def _tokens(self, text: str) -> list[str]:
        first = [f"{self._token_head}{dumps(text[:TOKEN_CHARACTERS])}}}"]
        return first + self._tokens(rest) if (rest := text[TOKEN_CHARACTERS:]) else first

    def _ending(self, done: Done) -> str:
        if done["finish_reason"] == "cancelled":
            return frames.error("CANCELLED", "The event was cancelled.", **self._about)
        reply = {"type": "reply", **self._about, "reply": self._text}
        reply |= {"finish_reason": done["finish_reason"], "metadata": self._metadata(done)}
        if "output" in done:
            reply["output"] = done["output"]
        text = frames.with_payload(reply, self._envelope)
        return text if frames.fits(text) else self._too_large()

    def _too_large(self) -> str:
        message = f"The reply's frame would be over 1 MiB. Read it at GET /v1/runs/{self.run.id}."
        failure = RelayError("body_too_large", message)
        return frames.refusal(failure, run_id=self.run.id, **self._about)

    def _metadata(self, done: Done) -> Json:
        took = (self.run.finished_at or timezone.now()) - self.run.created_at
        measured = {
            "tokens_used": sum(done["usage"][name] for name in _TOKENS_USED),  # type: ignore[literal-required]
            "model": self._model or None,
            "latency_ms": round(took.total_seconds() * 1000),
        }
        return measured | self._agents_metadata | {"session_key": self._session_key}

    def _frame(self, type: str, **fields: str | None) -> str:
        return frames.write({"type": type, **self._about, **fields})
