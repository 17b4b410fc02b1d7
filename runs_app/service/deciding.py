"""Answering the calls that wait, and finding out who can."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from django.db.models import Exists, OuterRef
from django.db.models.functions import Coalesce

from runs_app.models import Approval, Need, Run, ToolCall
from runs_app.models.calls import CLIENT_RESULT
from runs_app.policy import decisions, reports, reviewers
from runs_app.policy.decisions import Decision
from runs_app.policy.reports import Report
from runs_app.policy.tool_policy import ToolPolicy
from runs_app.service.visibility import runs_of
from sessions_app.auth.callers import Caller
from sessions_app.errors import RelayError, invalid, not_found
from sessions_app.models import Session, Tenant
from skills_app.catalog import present_catalog


def decide(tenant: Tenant, run_id: str, decision: Decision) -> Approval:
    """Decide as a signed-in reviewer. `decide_as` is for API keys and client tokens."""
    return decisions.decide(tenant, run_id, decision)


def decide_as(caller: Caller, run_id: str, decision: Decision) -> None:
    """Only a caller that may send messages to the run's session can answer for its end user."""
    if caller.token_claims or decision.need != Need.REVIEW:
        own = runs_of(caller).filter(pk=run_id, app=caller.app)
        if not own.exists():
            raise not_found("run", run_id)
    if caller.token_claims and decision.input is not None:
        # It would let an end user call the tool with anything at all.
        raise RelayError("forbidden", "A client token may approve a call, but not change it.")
    decide(caller.tenant, run_id, decision)


def decide_in(
    caller: Caller, session: Session, answers: list[tuple[Decision, int]]
) -> tuple[Run, str]:
    """Answer requests in a session. Returns their run, and the cursor from before they were made.

    A call can be announced more than once. Each decision comes with the number, from 0, of the
    `tool_awaiting_approval` event that it answers, and holds only for that need and that input.
    """
    call_ids = {decision.tool_call_id for decision, _ in answers}
    run = session.runs.get(pk=_run_that_asked(session, call_ids))
    requests = defaultdict(list)
    for event in run.events.filter(type="tool_awaiting_approval").order_by("seq"):
        requests[event.data["tool_call_id"]].append(event)
    # A reader that begins at the cursor must be able to number each waiting call's requests.
    calls = ToolCall.objects.filter(run__in=run.with_children)
    waiting = calls.filter(state="waiting").values_list("pk", flat=True)
    # After a client's results, it must also learn of every other call that still waits.
    has_results = any(decision.result for decision, _ in answers)
    replayed = call_ids | {id for id in waiting if len(requests[id]) > (0 if has_results else 1)}
    to_store = []
    for decision, number in answers:
        if number >= len(requests[decision.tool_call_id]):
            raise not_found("approval", decision.tool_call_id)
        request = requests[decision.tool_call_id][number].data
        need, digest = request.get("needs", [Need.REVIEW])[0], Approval.digest_of(request["input"])
        caller.require("approve" if need == Need.REVIEW else "chat")
        to_store.append(replace(decision, need=Need(need), input_digest=digest))
    decisions.decide_all(session.tenant, run.pk, to_store)
    return session.runs.get(pk=run.pk), str(min(requests[id][0].seq for id in replayed) - 1)


def client_calls_of(caller: Caller, call_ids: Collection[str]) -> list[Approval]:
    """Of the calls with these ids, those of client tools that the caller may answer."""
    waits = Approval.objects.filter(pk__in=call_ids, requirements=CLIENT_RESULT)
    own = runs_of(caller).filter(pk=OuterRef("run"), app=caller.app, is_erased=False)
    waits = waits.filter(Exists(own)).select_related("run__session")
    return list(waits.defer(*(f"run__{name}" for name in Run.REQUEST)))


def _run_that_asked(session: Session, call_ids: set[str | None]) -> str:
    approvals = Approval.objects.filter(run__session=session, run__is_erased=False, pk__in=call_ids)
    run_ids = dict(approvals.values_list("pk", Coalesce("run__parent_id", "run_id")))
    if missing := call_ids - run_ids.keys():
        raise not_found("approval", missing.pop())
    if len(set(run_ids.values())) > 1:
        raise invalid("messages", "One message answers calls of several runs.")
    return run_ids.popitem()[1]


def why_cannot_run(approval: Approval) -> str:
    """Why the waiting call would be refused even if it were approved, or "" if it would not."""
    if not (tool := present_catalog(approval.tenant_id).tools.get(approval.name)):
        return "This call can no longer run, because its tool is gone."
    if approval.call.target != ToolPolicy(tool.spec, tool, approval.tenant_id).target:
        return "This call can no longer run, because its tool's address has changed."
    return ""


def report_on(call: ToolCall, *, is_live: bool = False, as_of: datetime | None = None) -> Report:
    return reports.report_on(call, is_live=is_live, as_of=as_of)


def counts_vote_of(approval: Approval, user_id: int | None) -> bool:
    return reports.counts_vote_of(approval, user_id)


def stranded_calls(tenant: Tenant) -> list[reviewers.Stranded]:
    """The waiting calls, by tool, whose named reviewers can no longer decide."""
    return reviewers.stranded(tenant)


def reassign_calls(tenant: Tenant, tool: str, user_ids: Collection[int], *, actor: str) -> int:
    return reviewers.reassign(tenant, tool, user_ids, actor=actor)
