"""Storing the answers to waiting calls, and queueing a run when it has to act on one."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from runs_app.events import topics
from runs_app.journal import Fenced
from runs_app.models import Approval, CallAnswer, Need, NotificationType, Run
from runs_app.models.calls import CLIENT_RESULT
from runs_app.models.runs import load_plan
from runs_app.policy import reviewers
from runs_app.policy.requirements import is_needed, may_answer, open_needs
from runs_app.policy.verdicts import Refuse, Wait
from runs_app.store.agent_calls import resume
from runs_app.store.batches import BATCH, one_batch_each
from runs_app.store.locks import lock_tenants
from runs_app.store.notifications import event_of, record
from sessions_app.auth.callers import Caller
from sessions_app.errors import RelayError, invalid, not_found
from sessions_app.lib.bus import bus
from sessions_app.lib.jsontext import Json
from sessions_app.models import Tenant
from skills_app.catalog import present_catalog
from skills_app.tools import client
from skills_app.tools.base import ToolSpec
from skills_app.tools.checks import problem_for_view
from skills_app.tools.parameters import value_at, with_value

POLICY = "policy"  # How the audit log names Relay when a tool's policy ends a wait.


@dataclass(frozen=True)
class Decision:
    """An answer to a waiting call, as a door receives it."""

    approve: bool
    actor: str
    user_id: int | None = None  # It is None for an API key and for a client token.
    tool_call_id: str | None = None
    input: Json | None = None  # A reviewer's edit, which replaces the model's input.
    comment: str = ""
    need: Need = Need.REVIEW
    party: str = ""  # `CallAnswer.party` of a caller that has no user.
    # Of the input that was shown. If that has been edited since, the call cannot be accepted.
    input_digest: str = ""
    result: Json | None = None  # Of a client tool. See `with_result`.

    @classmethod
    def by(cls, caller: Caller, **fields: Any) -> "Decision":
        party = CallAnswer.CLIENT_TOKEN if caller.token_claims else f"key {caller.key_id}"
        return cls(actor=caller.actor, party=party, **fields)

    @classmethod
    def with_result(
        cls, caller: Caller, tool_call_id: str, output: Any, *, is_error: bool = False
    ) -> "Decision":
        """The answer to a client tool's call. Raises RelayError if it is too large."""
        result = client.result_of(output, is_error=is_error)
        return cls.by(
            caller, approve=True, need=Need.RESULT, tool_call_id=tool_call_id, result=result
        )


def decide(tenant: Tenant, run_id: str, decision: Decision) -> Approval:
    """Store the answer. The approval stays pending if it needs further answers."""
    if decision.approve and decision.input is not None:
        # The check may be slow, so it is done before the lock is taken.
        for spec in _specs_of(_open_approval(tenant, run_id, decision)):
            if problem := problem_for_view(decision.input, spec, tenant.pk):
                raise invalid("input", problem)
    present_catalog(tenant.pk)  # It may be slow to load, so that is done before the lock is taken.
    return _decide(tenant, run_id, decision)


@transaction.atomic
def decide_all(tenant: Tenant, run_id: str, decisions: list[Decision]) -> None:
    """Store the decisions in one commit, so that the run resumes once. Skip those that are late."""
    for decision in decisions:
        try:
            decide(tenant, run_id, decision)
        except RelayError as error:
            if error.code not in ("already_decided", "input_changed"):
                raise


@transaction.atomic
def _decide(tenant: Tenant, run_id: str, decision: Decision) -> Approval:
    lock_tenants(tenant.pk)
    approval = _open_approval(tenant, run_id, decision)
    answer = CallAnswer(
        approval=approval,
        need=decision.need,
        accepts=decision.approve,
        result=decision.result,
        actor=decision.actor,
        party=decision.party or f"user {decision.user_id}",
        groups=reviewers.groups_of(decision.user_id, approval),
        comment=decision.comment,
        created_at=timezone.now(),
    )
    _check_is_asked(approval, answer)
    before = (approval.needs, approval.edits)
    if decision.approve:
        _accept(approval, answer, decision)
    answer.edits = approval.edits
    answer.save()
    if decision.approve:
        _update_needs(approval)
    else:
        _close(approval, Approval.Status.REJECTED, answer.actor, answer.comment)
    if (approval.needs, approval.edits) != before:  # Only one more vote of several changes neither.
        _queue(approval.run)
    return approval


def _accept(approval: Approval, answer: CallAnswer, decision: Decision) -> None:
    """Apply the decision's edit, or else check that the answer counts for a requirement."""
    if decision.input_digest not in ("", approval.input_digest):
        raise RelayError("input_changed", "The call was edited after you saw it. Look at it again.")
    if answer.need != approval.needs[0]:
        raise RelayError("not_confirmed", "The user has yet to confirm this call as it is now.")
    edit = None if decision.input is None else _with_bound_values(decision.input, approval)
    if edit not in (None, approval.current_input):
        approval.approved_input, approval.edits = edit, approval.edits + 1
        return
    if not is_needed(answer, approval):
        answers = approval.valid_answers
        if any(each.party == answer.party and each.need == answer.need for each in answers):
            details = {"status": approval.status, "decided_by": None}
            message = "You have already approved this call. It needs other reviewers too."
            raise RelayError("already_decided", message, details=details)
        raise RelayError("forbidden", "This call now needs only reviewers of another group.")


@transaction.atomic
def revise(seen: Approval, verdict: Wait | Refuse) -> Approval:
    """Apply a new verdict to a call that has waited, and return its approval as it then is.

    This can end the wait or, if the verdict asks for more than has been given, begin it again.
    """
    lock_tenants(seen.tenant_id)
    approvals = Approval.objects.filter(pk=seen.pk, run__status="running")
    if not (approval := approvals.prefetch_related("answers").first()):
        raise Fenced
    if isinstance(verdict, Refuse):
        if approval.status == "pending":
            _close(approval, Approval.Status.REJECTED, POLICY, verdict.message)
    elif approval.status in ("pending", "approved") and approval.edits == seen.edits:
        named = Approval.read_reviewers(approval.named_reviewers)
        catalog = present_catalog(approval.tenant_id)
        audience = reviewers.audience_of(verdict.requirements, named, catalog)
        if audience != approval.reviewers:
            approval.reviewers, approval.needs = audience, []  # So the new reviewers are told.
        approval.requirements, approval.reason = verdict.requirements, verdict.reason or seen.reason
        if verdict.input != approval.current_input:
            approval.approved_input = verdict.input
        if approval.status == "approved" and open_needs(
            verdict.requirements, approval.valid_answers
        ):
            _reopen(approval, verdict.policy.approval_ttl_s)
        _update_needs(approval)
    return approval


def expire_overdue() -> bool:
    """Expire a batch of each tenant's overdue approvals. Returns whether there may be more."""
    overdue = Approval.objects.filter(status="pending", expires_at__lte=timezone.now())
    return one_batch_each("Expiring approvals", overdue, _expire_some)


def _expire_some(overdue: QuerySet[Approval]) -> bool:
    for approval in (batch := overdue.order_by("expires_at")[:BATCH]):
        _close(approval, Approval.Status.EXPIRED)
        _queue(approval.run)
    return len(batch) == BATCH


def _open_approval(tenant: Tenant, run_id: str, decision: Decision) -> Approval:
    if not (run := tenant.runs.filter(pk=run_id).first()):
        raise not_found("run", run_id)
    run_ids = run.with_children
    reviewers.refresh(tenant.pk, run_id if len(run_ids) == 1 else None)
    approval = _approval_for(run, run_ids, decision)
    approval.run = run if approval.run_id == run_id else approval.run
    _check_is_open(approval, approval.run, names_actor=decision.need == Need.REVIEW)
    return approval


def _approval_for(run: Run, run_ids: list[str], decision: Decision) -> Approval:
    # Only a result answers a client tool's call, and a result answers no other.
    own = Approval.objects.filter(run__in=run_ids)
    select = own.filter if decision.result else own.exclude
    approvals = of_kind = select(requirements=CLIENT_RESULT)
    if decision.need == Need.REVIEW:
        approvals = approvals.open_to(decision.user_id)
    if decision.tool_call_id is not None:
        approvals = approvals.filter(pk=decision.tool_call_id)
    elif of_kind.count() > 1:
        raise invalid(
            "tool_call_id", "Several of this run's calls have waited. Name the one you mean."
        )
    if not (approval := approvals.first()):
        raise not_found("approval", decision.tool_call_id or run.pk)
    return approval


def _check_is_open(approval: Approval, run: Run, *, names_actor: bool) -> None:
    status = approval.status
    is_stopping = run.cancel_requested or (run.parent and run.parent.cancel_requested)
    if status == "pending" and (is_stopping or (run.key and not run.key.allows(run.scope))):
        status = "cancelled"
    elif status == "pending" and approval.expires_at <= timezone.now():
        status = "expired"
    if status != "pending":
        actor = approval.decided_by if names_actor else ""
        by = f" by {actor}" if actor else ""
        details = {"status": status, "decided_by": actor or None}
        ended = "answered" if status == "approved" and approval.is_for_client else status
        raise RelayError("already_decided", f"This call was already {ended}{by}.", details=details)


def _check_is_asked(approval: Approval, answer: CallAnswer) -> None:
    asked = [each for each in approval.requirements if each["need"] == answer.need]
    if answer.need != Need.REVIEW and asked and answer.need not in approval.needs:
        details = {"status": approval.status, "decided_by": None}
        raise RelayError("already_decided", "This call was already confirmed.", details=details)
    may = [may_answer(each, answer) for each in asked]
    if not any(may) or (answer.party == CallAnswer.CLIENT_TOKEN and not all(may)):
        raise RelayError("forbidden", "This call waits for someone else's answer.")


def _specs_of(approval: Approval) -> list[ToolSpec]:
    live = present_catalog(approval.tenant_id).tools.get(approval.name)
    specs = (load_plan(approval.run.plan_id).spec_of(approval.name), live and live.spec)
    return [spec for spec in specs if spec]


def _with_bound_values(edit: Json, approval: Approval) -> Json:
    """An edit cannot change a bound parameter, so each keeps the value that it has."""
    for spec in _specs_of(approval):
        edit = spec.without_bound(edit)
        for path in spec.bound_paths.values():
            if (value := value_at(approval.current_input, path)) is not None:
                edit = with_value(edit, path, value)
    return edit


def _update_needs(approval: Approval) -> None:
    """Store what the call still needs. Close it if that is nothing, or else tell who is next."""
    answers, was_reviewers_turn = approval.valid_answers, approval.needs[:1] == [Need.REVIEW]
    approval.needs = open_needs(approval.requirements, answers)
    if not approval.needs and approval.status == "pending":
        approval.approved_input, last = approval.current_input, answers[-1]
        _close(approval, Approval.Status.APPROVED, last.actor, last.comment)
        return
    if approval.needs[:1] == [Need.REVIEW] and not was_reviewers_turn:
        approval.is_for_reviewers = True
        record([event_of(approval, NotificationType.APPROVAL_REQUESTED)])
    _save(approval)


def _reopen(approval: Approval, ttl_s: int) -> None:
    approval.status, approval.decided_at = Approval.Status.PENDING, None
    approval.decided_by = approval.comment = ""
    approval.expires_at = timezone.now() + timedelta(seconds=ttl_s)


def _close(approval: Approval, status: Approval.Status, actor: str = "", comment: str = "") -> None:
    approval.status, approval.decided_at, approval.needs = status, timezone.now(), []
    approval.decided_by, approval.comment = actor, comment
    if approval.is_for_reviewers:
        record([event_of(approval, NotificationType.APPROVAL_DECIDED)])
    _save(approval)


def _save(approval: Approval) -> None:
    approval.save()
    bus.publish_on_commit(topics.approvals(approval.tenant_id))


def _queue(run: Run) -> None:
    """The event of a connected agent resumes together with its call."""
    resume([run.id, run.parent_id] if run.parent_id else [run.id])
