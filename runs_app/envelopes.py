"""What an app sends an agent, and what the agent answers."""

import hashlib
import json
from typing import NamedTuple, Self

from runs_app.models import Run
from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json, for_wire
from sessions_app.models.sessions import MAX_NAME_LENGTH
from sessions_app.parts import files_in


class Envelope(NamedTuple):
    """An event's thread and payload, kept exactly as they came."""

    thread: str
    # JSON text, because parsing rounds numbers and storing replaces odd characters.
    payload: str
    attachments: tuple[Json, ...] = ()

    @classmethod
    def of(cls, run: Run) -> Self:
        files = tuple(part.listing for part in files_in(run.prompt_parts or []))
        if run.payload:
            return cls(json.loads(run.payload["thread"]), run.payload["payload"], files)
        history = {"history": run.history} if run.history else {}
        return cls(run.session.name or "", for_wire({"message": run.prompt, **history}), files)

    @property
    def is_blank(self) -> bool:
        return jsontext.parse(self.payload) in ({}, {"message": ""})

    def for_storage(self) -> Json:
        return {"thread": for_wire(self.thread), "payload": self.payload}

    def session_key(self, agent_id: str, app: str) -> str:
        return f"relay:{agent_id}:{app}:{self.thread}"

    def session_name(self, agent_id: str, app: str) -> str:
        """The session key, or a digest of it if that could not be a session's id."""
        key = self.session_key(agent_id, app)
        if len(key) <= MAX_NAME_LENGTH and jsontext.clean_text(key) == key:
            return key
        return f"relay:{agent_id}#{hashlib.sha256(for_wire(key).encode()).hexdigest()}"

    def prompt_and_context(self) -> tuple[str, str]:
        """The payload as a model is shown it."""
        fields = jsontext.parse(self.payload)
        message = fields.get("message")
        if not (isinstance(message, str) and message.strip()):
            return jsontext.dumps(fields), ""
        del fields["message"]
        return message, jsontext.dumps(fields) if fields else ""


def context_of(run: Run) -> str:
    return Envelope.of(run).prompt_and_context()[1] if run.payload else ""


class AgentReply(NamedTuple):
    text: str
    metadata: Json


class UsageReport(NamedTuple):
    model: str
    tokens: dict[str, int]  # by the name of each count
    id: str  # Empty if the agent gave none.


Ending = AgentReply | RelayError


def agent_failure(reason: str, message: str, **details: str) -> RelayError:
    """To the REST API an agent is a provider. `reason` is the WebSocket protocol's code."""
    return RelayError("provider_failure", message, details={"reason": reason, **details})
