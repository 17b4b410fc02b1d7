"""The events of a run. Every wire format is an encoding of this one tagged union."""

from typing import Any, Literal, NotRequired, TypedDict

from sessions_app.lib.jsontext import Json


class UsageTotals(TypedDict):
    tokens_in: int
    tokens_out: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost_usd: float
    reported: NotRequired[bool]  # The figures are a connected agent's own word.


class Thinking(TypedDict):
    type: Literal["thinking"]
    step: str


class ContextResolved(TypedDict):
    type: Literal["context_resolved"]
    sources: list[str]
    tokenEstimate: int
    documents: NotRequired[list[Json]]  # The documents that the context quotes.


class PassagesQuoted(TypedDict):
    """The passages in the context. They are for the admin pages, and no client gets them."""

    type: Literal["passages_quoted"]
    passages: list[Json]


class CallEvent(TypedDict):
    type: Literal["tool_call"]
    tool_call_id: str
    name: str
    input: Json


class AwaitingApproval(TypedDict):
    """It comes again whenever the input or what the call needs has changed."""

    type: Literal["tool_awaiting_approval"]
    tool_call_id: str
    name: str
    input: Json
    needs: NotRequired[list[str]]  # The first release stored none.
    reason: NotRequired[str]  # Why the user is asked to confirm, if Relay itself is what asks.


class ApprovalDecided(TypedDict):
    type: Literal["approval_decided"]
    tool_call_id: str
    decision: str
    input: NotRequired[Json]  # if the reviewer changed it


class ToolResult(TypedDict):
    type: Literal["tool_result"]
    tool_call_id: str
    name: str
    output: Any
    is_error: NotRequired[bool]
    input: NotRequired[Json]  # with its bound values, if the tool has any


class TextDelta(TypedDict):
    type: Literal["text_delta"]
    delta: str
    # Not shown to clients: the number of the event before this text, and the piece's place in it.
    attempt: NotRequired[int]
    offset: NotRequired[int]


class TextReset(TypedDict):
    type: Literal["text_reset"]


class Text(TypedDict):
    type: Literal["text"]
    text: str
    metadata: NotRequired[Json]  # Only a connected agent sends this.


class UsageEvent(TypedDict):
    type: Literal["usage"]
    usage: UsageTotals
    model: str


class Done(TypedDict):
    type: Literal["done"]
    usage: UsageTotals
    finish_reason: str
    output: NotRequired[Any]  # If the run has an output schema.


class Error(TypedDict):
    type: Literal["error"]
    code: str
    message: str
    details: NotRequired[Json]


class Paused(TypedDict):
    """The run waits for an outside answer. Each wire format shows that in its own way."""

    type: Literal["paused"]
    text: str
    usage: UsageTotals
    model: str


class ModelCall(TypedDict):
    type: Literal["model_call"]
    model: str
    usage: UsageTotals
    outcome: str
    ms: int
    # Only for usage that a connected agent reported.
    report: NotRequired[str]  # A digest of its `usage_id`.
    unpriced: NotRequired[bool]  # Relay knows no price for the model.


class LookupStarted(TypedDict):
    """Only a run that is traced stores its lookups."""

    type: Literal["lookup_started"]
    id: str
    name: str
    for_call: str  # The id of the call whose policy needs the lookup.


class LookupEnded(TypedDict):
    type: Literal["lookup_ended"]
    id: str
    is_error: bool


class OutputRejected(TypedDict):
    """An answer did not fit the run's output schema."""

    type: Literal["output_rejected"]
    text: str
    problem: str


class Compacted(TypedDict):
    type: Literal["compacted"]
    messages: int


class Delivered(TypedDict):
    """From here on, a connected agent may have the event."""

    type: Literal["delivered"]


class Recovered(TypedDict):
    type: Literal["recovered"]


RunEvent = (
    Thinking
    | ContextResolved
    | PassagesQuoted
    | CallEvent
    | AwaitingApproval
    | ApprovalDecided
    | ToolResult
    | TextDelta
    | TextReset
    | Text
    | UsageEvent
    | Done
    | Error
    | Paused
    | ModelCall
    | LookupStarted
    | LookupEnded
    | OutputRejected
    | Compacted
    | Delivered
    | Recovered
)

# An event with its number in the run. Text that is live and not yet stored has the number 0.
Entry = tuple[int, RunEvent]

AUDIT_ONLY = frozenset(
    {"model_call", "compacted", "delivered", "recovered", "passages_quoted", "output_rejected"}
    | {"lookup_started", "lookup_ended"}
)
LAST = frozenset({"done", "error"})
