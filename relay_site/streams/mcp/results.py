"""A skill's tools, and the states of a call, as MCP results."""

from django.utils import timezone

from relay_site.streams.mcp import confirmations
from relay_site.streams.mcp.messages import Message
from runs_app.events.calls import CallState
from runs_app.models import Run
from sessions_app.auth.callers import Caller
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.plans import Plan
from skills_app.tools.mapping import Offer

POLL_MS = 2000
REPEATED = (
    "This is the outcome of the same call, made earlier, whose answer did not reach you. "
    "It was made only once. Call again if you do want it to run a second time."
)


def tools_of(plan: Plan, message: Message) -> list[Json]:
    """The tools as a model is offered them, so without the parameters that Relay fills in."""
    own = {spec.name for spec in plan.tools}
    extra = {} if message.is_stateless else {"execution": {"taskSupport": "optional"}}
    return [_tool(offer) | extra for offer in plan.offers.values() if offer.spec.name in own]


def _tool(offer: Offer) -> Json:
    # Some clients refuse the whole list if a property's schema is a bare boolean.
    properties = {
        name: schema if isinstance(schema, dict) else {} if schema else {"not": {}}
        for name, schema in offer.schema["properties"].items()
    }
    return {
        "name": offer.name,
        "description": offer.spec.description,
        "inputSchema": offer.schema | {"properties": properties},
        "annotations": {"readOnlyHint": offer.spec.effects == "none"},
    }


def tool_result(output: object, *notes: str, is_error: bool) -> Json:
    texts = [output if isinstance(output, str) else jsontext.dumps(output), *notes]
    result = {"content": [{"type": "text", "text": text} for text in texts], "isError": is_error}
    return result | {"structuredContent": output} if isinstance(output, dict) else result


def outcome(state: CallState, *, is_repeat: bool = False) -> Json:
    notes = [REPEATED] if is_repeat else []
    if state.is_edited:
        notes.append(f"A reviewer changed the input to {jsontext.dumps(state.input)}.")
    return tool_result(state.output, *notes, is_error=state.is_error)


def pending(state: CallState) -> Json:
    """It is marked as an error, so that no program takes the call for done."""
    advice = (
        f"The call is pending. {progress_of(state)} To get its outcome, call this tool again with "
        "exactly the same arguments. That joins this call, and does not make another."
    )
    ids = {"run_id": state.run_id, "tool_call_id": state.tool_call_id}
    output = {"status": "pending", "message": advice, "needs": state.needs, **ids}
    return tool_result(output, is_error=True)


def progress_of(state: CallState) -> str:
    if not state.needs:
        return "It is running."
    who = "the user to confirm it" if state.needs[0] == "confirm" else "a reviewer to approve it"
    return f"It has not run, and is waiting for {who}."


def task(run: Run, state: CallState, message: Message, status: str = "working") -> Json:
    """The task's id is the run's. Relay keeps it for as long as the tenant keeps its runs."""
    ttl, poll = ("ttlMs", "pollIntervalMs") if message.is_stateless else ("ttl", "pollInterval")
    shown = {
        "taskId": state.run_id,
        "status": status,
        "createdAt": run.created_at.isoformat(),
        "lastUpdatedAt": (run.finished_at or timezone.now()).isoformat(),
        ttl: None,
        poll: POLL_MS,
    }
    return shown if state.is_final else shown | {"statusMessage": progress_of(state)}


def current_task(run: Run, state: CallState, message: Message, caller: Caller) -> Json:
    """With a handshake, a task has only its status, and `tasks/result` gives the rest."""
    details: Json = {}
    if state.is_cancelled and not (state.has_result and not state.is_error):
        status = "cancelled"
    elif state.is_final:
        status = "failed" if state.is_error and not message.is_stateless else "completed"
        details = {"result": {"resultType": "complete"} | outcome(state)}
    elif confirmations.is_due(state, message) and run.status == "awaiting_approval":
        status = "input_required"
        details = {"inputRequests": {confirmations.ticket(state, caller): confirmations.ask(state)}}
    else:
        status = "working"
    return task(run, state, message, status) | (details if message.is_stateless else {})
