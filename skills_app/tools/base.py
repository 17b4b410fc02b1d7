"""The base types of tools. A run stores a `ToolSpec`, and a `LiveTool` carries out its calls."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from sessions_app.models import Tenant
from skills_app.knowledge.metering import NO_PAYER, Payer
from skills_app.network.fetch import SAFE_METHODS
from skills_app.tools import parameters, policy_settings, rules
from skills_app.tools.drafts import Path, as_2020_12

DEFAULT_TIMEOUT_S = 30
DEFAULT_APPROVAL_TTL_S = 24 * 3600


class Policy(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Which of a tool's calls may run, who must agree first, and how they are run."""

    requires_approval: bool | None = None  # None: whenever the call has side effects
    approval_rule: str = ""
    approval_ttl_s: int = DEFAULT_APPROVAL_TTL_S
    reviewers: tuple[int, ...] = ()  # user ids; empty: all of the tenant's reviewers
    idempotent: bool = False
    timeout_s: float = DEFAULT_TIMEOUT_S
    bind: policy_settings.Bind = {}
    lookups: policy_settings.Lookups = {}
    rules: policy_settings.Rules = ()
    limits: policy_settings.Limits = ()
    redact: policy_settings.Redact = ()
    user_token: str = ""  # The name of the end user's token that is sent as the bearer token.


class ToolSpec(msgspec.Struct, frozen=True, dict=True):
    name: str
    description: str
    input_schema: Json
    effects: Literal["none", "some", "by_method"]
    policy: Policy

    def is_read_only(self, input: Json) -> bool:
        if self.effects == "by_method":
            return input.get("method") in SAFE_METHODS
        return self.effects == "none"

    @functools.cached_property
    def schema_text(self) -> str:
        return jsontext.dumps(self.input_schema)

    @functools.cached_property
    def expressions(self) -> list[str]:
        """All of the CEL expressions in its policy."""
        settings = ((name, getattr(self.policy, name)) for name in policy_settings.SHAPES)
        found = [each for pair in settings for each in policy_settings.expressions_in(*pair)]
        return [*found, self.policy.approval_rule] if self.policy.approval_rule else found

    @functools.cached_property
    def bound_paths(self) -> dict[str, Path]:
        return {name: parameters.path_of(name, self._schema) for name in self.policy.bind}

    @functools.cached_property
    def read_paths(self) -> list[Path]:
        """The parameters that its policy's expressions name."""
        return sorted({path for each in self.expressions for path in rules.input_paths_of(each)})

    @functools.cached_property
    def _schema(self) -> Json:
        return as_2020_12(self.input_schema)

    @functools.cached_property
    def unbound(self) -> "ToolSpec":
        """The tool as a model or a reviewer fills it in, without the parameters that are bound."""
        paths, schema = self.bound_paths.values(), self.input_schema
        if paths:
            schema = functools.reduce(parameters.without_parameter, paths, self._schema)
        return msgspec.structs.replace(self, input_schema=schema)

    def without_bound(self, input: Json) -> Json:
        """The input with no value for a bound parameter, under any spelling of its name."""
        for path in self.bound_paths.values():
            others = parameters.other_spellings(input, path, self._schema)
            input = parameters.without_values(input, {path, *others})
        return input

    def misspelling_in(self, input: Json) -> str | None:
        """Names a value that the policy would overlook, though a server might use it."""
        for path in self.read_paths:
            for other in parameters.other_spellings(input, path, self._schema):
                return f"{'.'.join(other)[:300]}: write this name as {'.'.join(path)}"
        return None


async def no_check() -> None:
    """The default `Call.recheck`, for a call whose permission to run cannot go out of date."""


@dataclass(frozen=True)
class Call:
    """What a tool knows about the call, beside its input."""

    id: str
    tenant: Tenant
    user_id: str
    collections: tuple[str, ...] = ()  # of the run's skills
    # A tool that had to wait before it could act awaits this first. It raises ToolError if the
    # call may no longer run.
    recheck: Callable[[], Awaitable[None]] = field(default=no_check, repr=False, compare=False)
    payer: Payer = NO_PAYER
    # The end user's token that the tool's `user_token` names. It is empty if the tool names none.
    user_token: str = field(default="", repr=False)
    session_id: str = ""  # Relay's own id of the run's session, if it has one.
    # The `traceparent` and `tracestate` for the call's own requests. It is empty without tracing.
    trace_headers: dict[str, str] = field(default_factory=dict, compare=False)
    # A tool adds here the headers of its HTTP reply that the model is to see beside the output.
    reply_headers: Json = field(default_factory=dict, repr=False, compare=False)
    # A tool adds here what Relay itself has to tell the model, beside the output or the error.
    notices: list[str] = field(default_factory=list, repr=False, compare=False)
    # A tool adds here the bytes of each image that the model is to see beside the output.
    images: list[bytes] = field(default_factory=list, repr=False, compare=False)


class ToolError(Exception):
    """The call failed. The model is shown the message and the details."""

    output: Json = {"error": "The tool failed."}  # for a subclass that skips this constructor

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.output = {"error": message, **details}


class OutcomeUnknown(ToolError):
    """The call failed in a way that leaves open whether it took effect."""


class LiveTool(ABC):
    """A tool as it is configured now."""

    spec: ToolSpec
    # Where calls go. An approval is void once this has changed.
    target: str
    # These are removed from results, in case the server echoes them.
    secrets: tuple[str, ...] = ()

    @abstractmethod
    async def run(self, input: Json, call: Call) -> Any:
        """The call's output, as JSON values. Raises ToolError."""
