"""Making a tool call wait for outside answers, and resuming it once they are in.

Every kind of wait goes through these functions. `docs/extending.md` says how to add one.
"""

from datetime import timedelta

from django.utils import timezone

from runs_app.engine.execution import Execution
from runs_app.events.types import ApprovalDecided, AwaitingApproval
from runs_app.journal import Journal
from runs_app.models import Approval, Need, ToolCall
from runs_app.policy.requirements import open_needs
from runs_app.policy.reviewers import audience_of
from runs_app.policy.verdicts import Wait
from sessions_app.lib import jsontext


async def wait(execution: Execution, call: ToolCall, verdict: Wait) -> bool:
    """Make the call wait. Returns False if the answers so far mean that it is due again at once."""
    is_edited = call.input != verdict.input
    if approval := call.loaded_approval:
        call.approval = await execution.store.revise_wait(approval, verdict)
    else:
        call.approval = _new_approval(execution, call, verdict)
        execution.journal.keep_approval(call.approval)
    call.state, call.input, call.target = "waiting", verdict.input, verdict.policy.target
    execution.journal.keep_call(call)
    if call.approval.status != "pending" or call.approval.current_input != call.input:
        return False
    _announce(execution.journal, call, is_edited=is_edited)
    return True


def resume(journal: Journal, call: ToolCall) -> bool:
    """Act on the answers to a call that has waited. Returns whether it needs a new verdict."""
    approval = call.approval
    if approval.status == "pending":
        call.state = "waiting"
        if approval.current_input != call.input:
            return True
        _announce(journal, call)
        return False
    if approval.is_for_client:
        _take_result(journal, call)
        return False
    if approval.status == "approved":
        return True
    end(journal, call)
    why = f"its approval was {approval.status}.{_said(approval)}"
    if any(each.need == Need.CONFIRM and not each.accepts for each in approval.valid_answers):
        why = "the user declined it."
    journal.fail_call(call, f"The call did not run: {why}")
    return False


def _take_result(journal: Journal, call: ToolCall) -> None:
    approval, call.announced_needs = call.approval, None
    if approval.status == "approved" and (result := approval.valid_answers[-1].result):
        journal.finish_call(call, result["output"], is_error=result["is_error"])
    else:
        journal.fail_call(call, f"The client sent no result, and the call is {approval.status}.")


def end(journal: Journal, call: ToolCall) -> None:
    """Record how the call's wait ended."""
    approval = call.approval
    event = ApprovalDecided(type="approval_decided", tool_call_id=call.id, decision=approval.status)
    if approval.status == "approved":
        call.state, call.input = "approved", approval.current_input
        if call.input != approval.input:
            event["input"] = call.input
            call.note = f"A reviewer changed the input to {jsontext.dumps(call.input)}."
            call.note += _said(approval)
    call.announced_needs = None
    journal.emit(event)
    journal.keep_call(call)


def _new_approval(execution: Execution, call: ToolCall, verdict: Wait) -> Approval:
    policy, needs, now = verdict.policy, open_needs(verdict.requirements), timezone.now()
    return Approval(
        tenant_id=execution.run.tenant_id,
        run_id=execution.run.id,
        name=call.name,
        input=verdict.input,
        reason=verdict.reason,
        requirements=verdict.requirements,
        needs=needs,
        is_for_reviewers=needs[0] == Need.REVIEW,
        reviewers=audience_of(verdict.requirements, policy.reviewers, execution.catalog),
        named_reviewers=Approval.list_reviewers(policy.reviewers),
        created_at=now,
        expires_at=now + timedelta(seconds=policy.approval_ttl_s),
    )


def _announce(journal: Journal, call: ToolCall, *, is_edited: bool = False) -> None:
    """Tell clients what the call waits for, unless they know it already."""
    needs = call.approval.needs
    if is_edited or needs != call.announced_needs:
        call.announced_needs = needs
        journal.keep_call(call)
        event = AwaitingApproval(
            type="tool_awaiting_approval",
            tool_call_id=call.id,
            name=call.name,
            input=call.input,
            needs=needs,
        )
        if reason := call.approval.reason_for_user:
            event["reason"] = reason
        journal.emit(event)


def _said(approval: Approval) -> str:
    return f" The reviewer said: {approval.comment}" if approval.comment else ""
