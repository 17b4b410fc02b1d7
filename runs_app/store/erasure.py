"""Erasing what was said in a session. Ids, decisions and usage stay."""

from django.db import transaction
from django.db.models import QuerySet

from runs_app.models import Approval, Event, Run, ToolCall
from runs_app.store.endings import end
from runs_app.store.locks import lock_tenants
from sessions_app.models import Session

# The events that are kept. A type that is not named here is taken to hold content.
_FREE_OF_CONTENT = ("model_call", "delivered", "recovered", "compacted", "usage", "done", "error")
_ERASED_ERROR = {"code": "provider_failure", "message": "The agent did not answer."}


@transaction.atomic
def erase_session(session: Session) -> None:
    lock_tenants(session.tenant_id)
    for run in session.runs.exclude(status__in=Run.FINAL):
        end(run)  # which also fences out its task
    erase_runs(session.runs.all())
    session.messages.all().delete()
    Session.objects.filter(pk=session.pk).update(name=None, user_id="")


def erase_runs(runs: QuerySet[Run]) -> None:
    Event.objects.filter(run__in=runs).exclude(type__in=_FREE_OF_CONTENT).delete()
    failed_agents = runs.filter(kind="connected", status="failed")  # they word their own errors
    Event.objects.filter(run__in=failed_agents, type="error").update(
        data={"type": "error", **_ERASED_ERROR}
    )
    failed_agents.update(error=_ERASED_ERROR)
    ToolCall.objects.filter(run__in=runs).update(input={}, output=None, note="")
    Approval.objects.filter(run__in=runs).update(input={}, approved_input=None, comment="")
    runs.update(
        prompt="", payload=None, text="", user_id="", idempotency_key=None, request_digest=""
    )
