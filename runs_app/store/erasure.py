"""Erasing a session, an end user or a tenant, in batches. Ids, decisions and usage stay."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.db.models import Q, QuerySet

from runs_app.models import (
    Approval,
    CallAnswer,
    EvalReservation,
    Event,
    Feedback,
    File,
    ProviderFailure,
    RecordedCase,
    Run,
    Spend,
    ToolCall,
    Usage,
)
from runs_app.store import files
from runs_app.store.batches import (
    BATCH,
    ROWS,
    change_all,
    commit_all,
    commit_batch,
    one_batch_each,
    until_done,
)
from runs_app.store.endings import end_some
from runs_app.store.repeats import erase_keys
from sessions_app.database import LockTimeout
from sessions_app.models import ApiKey, App, Message, Session, Tenant

# The events that are kept. A type that is not named here is taken to hold content.
_FREE_OF_CONTENT = ("model_call", "delivered", "recovered", "compacted", "usage", "done", "error")
_ERASED_ERROR = {"code": "provider_failure", "message": "The agent did not answer."}
# The tables that outlast a tenant's erasure. Any other that names it is emptied of its rows.
_KEPT = (App, ApiKey, Session, Run, Approval, Usage, Spend, EvalReservation)


@dataclass(frozen=True)
class Erasure:
    """An erasure that has begun. If nobody waits for its end, background work completes it."""

    tenant_id: int
    sessions: QuerySet[Session]
    is_done: bool

    async def finish(self) -> None:
        if not self.is_done:
            await until_done(commit_batch, self.tenant_id, erase_some, self.sessions)


def erase_everything(tenant: Tenant) -> None:
    commit_all(tenant.pk, close_some, tenant.sessions.all())
    commit_all(tenant.pk, erase_some, tenant.sessions.all())
    change_all(tenant.pk, tenant.runs.exclude(plan=None), lambda runs: runs.update(plan=None))
    for relation in Tenant._meta.get_fields(include_hidden=True):
        model: Any = relation.related_model
        if relation.one_to_many and model not in _KEPT:
            change_all(tenant.pk, model._base_manager.filter(tenant=tenant), QuerySet.delete)
    tenant.save(update_fields=["revision"])


def erase_files_of(tenant: Tenant, user_id: str) -> None:
    commit_all(
        tenant.pk, files.delete_some, tenant.files.filter(user_id=user_id).exclude(user_id="")
    )


def continue_erasures() -> bool:
    """Erase a batch for each tenant. Returns whether there may be more."""
    return one_batch_each("Erasing", Session.objects.filter(is_erasing=True), erase_some)


def begin(tenant_id: int, sessions: QuerySet[Session]) -> Erasure:
    commit_all(tenant_id, close_some, sessions)
    # After a time-out, the view would start again and no longer find the closed session.
    with suppress(LockTimeout):
        return Erasure(tenant_id, sessions, not commit_batch(tenant_id, erase_some, sessions))
    return Erasure(tenant_id, sessions, is_done=False)


def close_some(sessions: QuerySet[Session]) -> bool:
    """Mark sessions for erasure. Without its name, a session takes no message and starts no run."""
    ids = list(sessions.exclude(name=None).values_list("pk", flat=True)[:ROWS])
    Session.objects.filter(pk__in=ids).update(name=None, title="", is_erasing=True)
    while end_some(Run.objects.filter(session__in=ids, status="running")):
        continue  # Ending a run changes its fencing token, so its task can write no more.
    return len(ids) == ROWS


def erase_some(sessions: QuerySet[Session]) -> bool:
    """Erase a batch of what these closed sessions hold. Returns whether there may be more."""
    ids = list(sessions.filter(is_erasing=True).values_list("pk", flat=True)[:BATCH])
    left = Run.objects.filter(session__in=ids, is_erased=False)
    runs = Run.objects.filter(pk__in=(run_ids := list(left.values_list("pk", flat=True)[:BATCH])))
    end_some(runs.exclude(status__in=Run.FINAL))
    erase_runs(runs)
    if len(run_ids) == BATCH:
        return True
    messages = list(Message.objects.filter(session__in=ids).values_list("pk", flat=True)[:ROWS])
    Message.objects.filter(pk__in=messages).delete()
    if len(messages) == ROWS:
        return True
    if files.delete_some(File.objects.filter(session__in=ids)):
        return True
    Session.objects.filter(pk__in=ids).update(user_id="", is_erasing=False)
    return len(ids) == BATCH


def erase_runs(runs: QuerySet[Run]) -> None:
    Event.objects.filter(run__in=runs).exclude(type__in=_FREE_OF_CONTENT).delete()
    failed_agents = runs.filter(kind="connected", status="failed")  # Agents write their own errors.
    Event.objects.filter(run__in=failed_agents, type="error").update(
        data={"type": "error", **_ERASED_ERROR}
    )
    failed_agents.update(error=_ERASED_ERROR)
    ProviderFailure.objects.filter(run__in=runs).update(provider_message="")
    ToolCall.objects.filter(run__in=runs).update(
        input={}, output=None, files=None, note="", evaluation=None
    )
    Approval.objects.filter(run__in=runs).update(input={}, approved_input=None, comment="")
    CallAnswer.objects.filter(approval__run__in=runs).update(comment="", result=None)
    for done in Event.objects.filter(run__in=runs.exclude(output=None), type="done"):
        done.data["output"] = None
        done.save(update_fields=["data"])
    Feedback.objects.filter(run__in=runs).update(comment="")
    # The trials of these cases are deleted with them, from every result.
    RecordedCase.objects.filter(Q(run__in=runs) | Q(first_run__in=runs)).only("pk").delete()
    erase_keys(runs)
    files.detach(runs)
    runs.update(
        prompt="",
        prompt_parts=None,
        payload=None,
        history=None,
        claims=None,
        output_schema=None,
        output=None,
        text="",
        user_id="",
        fingerprint=None,
        client_name="",
        request_digest="",
        message_key="",
        is_erased=True,
    )
