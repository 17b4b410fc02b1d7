"""A request for a run, and the `PreparedRun` that it becomes once it has been checked."""

import hashlib
import threading
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from cachetools import LRUCache, cached
from django.core.exceptions import ValidationError

from runs_app.budgets import Advance, Reservation, advance_on, limits_for, reservation_for
from runs_app.end_users import check_claims, check_user_tokens
from runs_app.files.fitting import fitted
from runs_app.models import Run
from runs_app.models.runs import TraceContext
from runs_app.providers.base import Model, likely_tokens
from runs_app.registry.selection import choose_model
from runs_app.repeats import Evidence, fingerprint_of
from sessions_app.auth.callers import Caller
from sessions_app.errors import RelayError, invalid
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from sessions_app.parts import Content, Part, content_of, files_in, parts_of, size_of
from skills_app.catalog import Catalog
from skills_app.knowledge.metering import Payer
from skills_app.models import Agent
from skills_app.plans import Plan
from skills_app.tools.output_schemas import validate_output_schema

# What a connected agent may be sent with an event. It leaves room in a frame for the ids.
MAX_EVENT_BYTES = 1_000_000
# The fields that every stored digest covers. This list must never change.
_ALWAYS_DIGESTED = (
    *("prompt", "session", "skills", "model", "agent", "user_id", "payload", "on_busy"),
    *("idempotency_key", "history"),
)


def check_output_schema(schema: object, field: str = "output_schema") -> None:
    try:
        validate_output_schema(schema)
    except ValidationError as error:
        raise invalid(field, error.messages[0]) from None


@dataclass(frozen=True)
class RunRequest:
    parts: list[Part]  # of the user's message
    session: str | None = None  # None: a new one
    skills: list[str] = field(default_factory=list)
    model: str = ""
    agent: str = ""
    user_id: str = ""
    payload: Any = None
    on_busy: str = "queue"
    idempotency_key: str | None = None
    history: list[Json] | None = None  # each a `role` and its `content`, to seed a new session
    offers_tools: bool = True
    max_tokens: int | None = None  # for all of the run's answers together
    claims: Json = field(default_factory=dict)
    user_tokens: dict[str, str] = field(default_factory=dict, repr=False)
    output_schema: Json | None = None  # It replaces the skills' own.
    replaces: str = ""  # the id of a run that leaves the conversation, with all later ones
    # A client that knows no run ids has a key for each message. If `replaces_message` is set, to
    # the message's own id, the run with the same key or with that id is replaced.
    message_key: str = ""
    replaces_message: str = ""

    def __post_init__(self) -> None:
        check_claims(self.claims)
        check_user_tokens(self.user_tokens)
        if self.output_schema is not None:
            check_output_schema(self.output_schema)

    @property
    def prompt(self) -> Content:
        """The message as JSON, which is the form that digests and fingerprints cover."""
        return content_of(self.parts)

    @property
    def file_ids(self) -> list[str]:
        contents = [self.prompt, *(message["content"] for message in self.history or ())]
        return list(dict.fromkeys(part.file_id for each in contents for part in files_in(each)))

    def fitted_to(self, model: Model) -> "RunRequest":
        """The request with each file in a form that the model reads. Raises RelayError."""
        if not self.file_ids:
            return self
        history = self.history and [
            message | {"content": content_of(fitted(parts_of(message["content"]), model))}
            for message in self.history
        ]
        return replace(self, parts=fitted(self.parts, model), history=history)

    def digest(self) -> str:
        """A newer field counts only when it is set, so adding one changes no stored digest."""
        # The parts are covered as `prompt`. The user's tokens are secret, and a retry that has a
        # refreshed token is still the same request.
        defaults = vars(
            type(self)(self.parts, user_tokens=self.user_tokens, message_key=self.message_key)
        )
        changed = [name for name, value in vars(self).items() if value != defaults[name]]
        return self._digest_of(*_ALWAYS_DIGESTED, *changed)

    def matches(self, digest: str) -> bool:
        """The digest may be from a release that ignored the newer fields. Claims always count."""
        if digest == self.digest():
            return True
        return not self.claims and digest == self._digest_of(*_ALWAYS_DIGESTED)

    def _digest_of(self, *names: str) -> str:
        values = {name: getattr(self, name) for name in names}
        return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()


@dataclass(frozen=True)
class PreparedRun:
    caller: Caller
    request: RunRequest
    catalog: Catalog
    kind: str
    plan: Plan | None = None
    model: Model | None = None
    # The least that the run will need of its budgets.
    reservation: Reservation | None = None
    # If set, this error is the answer unless the Idempotency-Key names an earlier run.
    refusal: RelayError | None = None
    evidence: Evidence = field(default_factory=Evidence)
    client_name: str = ""  # What an MCP client calls itself. Anyone can claim any name.
    output_schema: Json | None = None  # The request's, or else the first that its skills have.
    parent: Run | None = None  # For a connected agent's call, its event's run.
    trace: TraceContext | None = None
    advance: Advance | None = None

    @property
    def may_write(self) -> bool:
        if self.plan and self.kind == Run.CALL:
            name, input = self.request.payload["tool"], self.request.payload["input"]
            spec = offer.spec if (offer := self.plan.offers.get(name)) else self.plan.spec_of(name)
            return not (spec and spec.is_read_only(input))
        tools = self.plan.tools if self.plan else ()
        return self.kind == "connected" or any(spec.effects != "none" for spec in tools)

    def repeatable(self, evidence: Evidence) -> "PreparedRun":
        """Add a fingerprint, by which a repeat of this request finds the run that it started."""
        request, caller = self.request, self.caller
        if not self.may_write or (request.idempotency_key and not evidence.message_id):
            return self
        # A message that has an id stays the same message under other skills or another model.
        asked = (
            (request.session, evidence.message_id, request.prompt)
            if evidence.message_id
            else request.digest()
        )
        fingerprint = fingerprint_of(caller.app.pk, caller.key_id, request.user_id, asked)
        return replace(self, evidence=replace(evidence, fingerprint=fingerprint))


def prepare_run(caller: Caller, request: RunRequest, catalog: Catalog) -> PreparedRun:
    """Raises RelayError if the caller may not ask for this, or if it is too long for the model."""
    agent = catalog.agent_for(caller.app, request.agent) if request.agent else None
    if agent and not agent.is_hosted:
        return _prepare_for_connected(caller, request, catalog, agent)
    skills = catalog.skills_of(agent) if agent else catalog.skills_for(caller, request.skills)
    if caller.token_claims and not (agent or request.skills):
        skills = []  # A token does not gain skills that became defaults after it was minted.
    plan = catalog.plan(skills) if request.offers_tools else _without_tools(catalog.plan(skills))
    model = choose_model(catalog, plan.tier, request.model)
    request = request.fitted_to(model)
    size = plan.size + size_of(request.parts)
    size += sum(size_of(parts_of(message["content"])) for message in request.history or ())
    schemas = (request.output_schema, *(skill.output_schema for skill in skills))
    if (schema := next((each for each in schemas if each is not None), None)) is not None:
        size += len(jsontext.encode(schema))
    if likely_tokens(size) > model.window:
        message = f"The prompt and its skills exceed the {model.window:,} tokens of {model.name}."
        raise RelayError("prompt_too_long", message)
    payer = _payer_for(caller, request)
    limited = model.limited_to(request.max_tokens)
    reservation = reservation_for(catalog, payer, limited, size)
    return PreparedRun(
        *(caller, request, catalog, "turn", plan, model, reservation),
        output_schema=schema,
        advance=advance_on(reservation, limited, size),
    )


def _prepare_for_connected(
    caller: Caller, request: RunRequest, catalog: Catalog, agent: Agent
) -> PreparedRun:
    if not request.offers_tools:
        raise invalid("tool_choice", "Relay cannot switch off a connected agent's own tools.")
    if request.output_schema is not None:
        raise invalid("output_schema", "Relay cannot set the form of a connected agent's reply.")
    plan = _without_client_tools(catalog.plan(catalog.skills_of(agent))) if agent.skills else None
    sent = [request.payload or request.prompt, request.history]
    if plan and plan.size + len(jsontext.encode(sent)) > MAX_EVENT_BYTES:
        message = f"With its tools, the agent would be sent over {MAX_EVENT_BYTES:,} bytes."
        raise RelayError("body_too_large", message)
    # Nobody knows yet what the agent will spend, so each budget only needs to have something left.
    limits = limits_for(catalog, _payer_for(caller, request), on_operator=False)
    reservation = Reservation(limits, for_input=0, per_output_token=0, max_tokens=0)
    return PreparedRun(caller, request, catalog, "connected", plan, reservation=reservation)


def _payer_for(caller: Caller, request: RunRequest) -> Payer:
    has_token = bool(caller.token_claims)
    return Payer(caller.app.pk, caller.key_id, user_id=request.user_id, has_client_token=has_token)


@cached(LRUCache(64), key=lambda plan: plan.id, lock=threading.Lock())
def _without_client_tools(plan: Plan) -> Plan:
    fields: Json = {**msgspec.structs.asdict(plan), "client_tools": []}
    return Plan(**fields)


@cached(LRUCache(64), key=lambda plan: plan.id, lock=threading.Lock())
def _without_tools(plan: Plan) -> Plan:
    """It is cached, because each new instance of a plan costs a write."""
    fields: Json = {**msgspec.structs.asdict(plan), "tools": [], "client_tools": []}
    return Plan(**fields)
