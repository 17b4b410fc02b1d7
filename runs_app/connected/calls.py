"""A connected agent's tool calls: preparing one for its event, and waiting for its result."""

from dataclasses import replace
from typing import NamedTuple

from runs_app import call_requests
from runs_app.connected.links import Address
from runs_app.events.calls import CallState
from runs_app.events.follow import Follower, Reader
from runs_app.models import Run
from runs_app.models.runs import load_plan
from runs_app.run_requests import PreparedRun, RunRequest
from runs_app.store.agent_calls import IS_OPEN, no_open_event
from runs_app.tracing import context as tracing
from sessions_app.auth.callers import Caller
from sessions_app.errors import not_found
from sessions_app.lib.jsontext import Json
from sessions_app.models.keys import digest_of
from skills_app.catalog import catalog_of


class AgentCall(NamedTuple):
    call_id: str  # The agent's own id for it.
    run_id: str
    parent_id: str
    # An event of the parent from before the call's end. It is None if the call had already ended.
    parent_seq: int | None


def prepare(address: Address, run_id: str, call_id: str, tool: str, input: Json) -> PreparedRun:
    """The end user, the claims and the tokens are the event's. The agent has no say in them."""
    events = Run.objects.filter(IS_OPEN, tenant=address[0], agent=address[1], pk=run_id)
    if not (parent := events.select_related("tenant", "session").first()):
        raise no_open_event()
    if not parent.plan_id:
        raise not_found("tool", tool)
    catalog = catalog_of(parent.tenant_id, parent.tenant.revision)
    app, actor = catalog.apps[parent.app_id], f"agent {parent.agent}"
    caller = Caller(catalog.tenant, app, parent.key_id, frozenset({"chat"}), actor)
    asker = RunRequest(
        [],
        session=parent.session.name,
        agent=parent.agent,
        user_id=parent.user_id,
        claims=parent.claims or {},
        user_tokens=parent.user_tokens or {},
        idempotency_key=f"call:{parent.id}:{digest_of(call_id)}",
    )
    request = call_requests.asking_for(asker, tool, input)
    request = replace(request, payload=request.payload | {"call_id": call_id})
    plan = load_plan(parent.plan_id)
    plan.is_stored = True
    trace = tracing.begin(caller, tracing.headers_for(parent))
    return PreparedRun(caller, request, catalog, Run.CALL, plan, parent=parent, trace=trace)


def unanswered(address: Address) -> list[AgentCall]:
    """The calls of the agent's open events whose results no socket has been sent."""
    events = Run.objects.filter(IS_OPEN, tenant=address[0], agent=address[1])
    events = events.filter(status__in=("queued", "running", "awaiting_approval"))
    calls = Run.objects.filter(parent__in=events, answered_at=None, is_erased=False).order_by("id")
    return [
        AgentCall(asked["call_id"], id, parent_id, None if status in Run.FINAL else seq)
        for asked, id, parent_id, status, seq in calls.values_list(
            "payload", "id", "parent_id", "status", "parent__seq"
        )
        if asked
    ]


async def outcome_of(call: AgentCall) -> CallState | None:
    """Wait for the call's end. Returns None if this process stops first.

    It also waits until the event's run has repeated the result. So the app gets the result before
    the agent's next words, and the agent goes on only when it is the event's turn in its thread.
    """
    state = CallState(call.run_id)
    with _follower(call.run_id, 0) as follower:
        async for frames in follower:
            state.read(frames)
    if not state.is_final:
        return None
    if call.parent_seq is None or not state.has_result:
        return state
    with _follower(call.parent_id, call.parent_seq) as follower:
        async for frames in follower:
            ids = [event["tool_call_id"] for _, event in frames if event["type"] == "tool_result"]
            if state.tool_call_id in ids or follower.has_ended:
                return state
    return state if follower.has_ended else None


def _follower(run_id: str, seq: int) -> Follower:
    return Follower(run_id, Reader(str(seq)), behind=True, live_text=False)
