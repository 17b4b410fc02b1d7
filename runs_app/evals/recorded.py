"""Adding, changing and removing the cases that are made from runs, and finding runs for them."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet

from runs_app.evals import cases
from runs_app.evals.from_runs import case_of
from runs_app.models import Approval, Attachment, EvalSuite, Feedback, RecordedCase, Run
from runs_app.models.runs import load_plan
from runs_app.store.locks import lock_tenants
from sessions_app import storage
from sessions_app.errors import invalid, not_found
from sessions_app.lib import jsontext
from sessions_app.models import Tenant
from skills_app.configuration import service as configuration

MAX_SUGGESTED = 50
SEARCHED = 1000  # of the newest rows of each kind


def usable(runs: QuerySet[Run]) -> QuerySet[Run]:
    """The runs that Relay's own loop has played to their end, and whose content is still there."""
    ended = runs.filter(kind="turn", status__in=Run.FINAL, is_erased=False)
    return ended.filter(session__name__isnull=False, plan__isnull=False)


def suggestions(tenant: Tenant) -> list[tuple[Run, list[str]]]:
    """Runs that are no case yet, each with why it is offered. Those with a reason come first."""
    decided = tenant.approvals.filter(is_for_reviewers=True).order_by("-pk")
    rated = Feedback.objects.filter(tenant=tenant, rating=-1).order_by("-pk")
    edited = decided.filter(status="approved", approved_input__isnull=False)
    found: dict[str, QuerySet[Any]] = {
        "thumbs_down": rated,
        "rejected": decided.filter(status="rejected"),
        "edited": edited.exclude(approved_input=F("input")),
    }
    ids = {why: set(rows.values_list("run", flat=True)[:SEARCHED]) for why, rows in found.items()}
    taken = RecordedCase.objects.filter(tenant=tenant).values("run")
    runs = usable(tenant.runs.all()).exclude(pk__in=taken).order_by("-pk")
    runs = runs.only("tenant", "skill", "prompt", "created_at")
    first = list(runs.filter(pk__in=set().union(*ids.values()))[:MAX_SUGGESTED])
    others = runs.exclude(pk__in=[each.pk for each in first])[: MAX_SUGGESTED - len(first)]
    return [(run, [why for why in ids if run.pk in ids[why]]) for run in (*first, *others)]


def hidden_from(user_id: int, tenant_id: int) -> set[int]:
    """The ids of the cases that may quote a call which is reserved for other reviewers."""
    is_open = Exists(Approval.objects.not_reserved_from(user_id).filter(pk=OuterRef("pk")))
    theirs = Approval.objects.filter(~is_open, run__session=OuterRef("run__session"))
    hidden = RecordedCase.objects.filter(Exists(theirs), tenant=tenant_id)
    return set(hidden.values_list("pk", flat=True))


@transaction.atomic
def add(tenant: Tenant, run_id: str, suite_name: str = "", *, actor: str) -> RecordedCase:
    """With no name, the suite is named after the run's skill. A missing suite is created.

    Adding a run again returns the case that it already is.
    """
    configuration.lock(tenant)
    lock_tenants(tenant.pk)
    if not (run := usable(tenant.runs.filter(pk=run_id)).first()):
        if not tenant.runs.filter(pk=run_id).exists():
            raise not_found("run", run_id)
        raise invalid("run_id", "A case needs a model's turn that has ended and is not erased.")
    name = suite_name or run.skill[:100] or "default"
    try:
        if not (suite := tenant.evalsuites.filter(name=name).first()):
            suite = EvalSuite(tenant=tenant, name=name, skills=list(load_plan(run.plan_id).skills))
            configuration.save(suite, actor=actor)
        if existing := suite.recorded.filter(run=run).first():
            return existing
        if suite.recorded.count() >= cases.MAX_CASES:
            raise ValidationError(f"A suite has at most {cases.MAX_CASES:,} cases from runs.")
        case, first_run = case_of(run)
        row = RecordedCase(tenant=tenant, suite=suite, run=run, first_run_id=first_run)
        _store(row, cases.content_of(case))
    except ValidationError as error:
        raise invalid("run_id", f"It cannot be added to {name}. {error.messages[0]}") from None
    return row


@transaction.atomic
def change(row: RecordedCase, content: Any) -> None:
    """Raises ValidationError."""
    lock_tenants(row.tenant_id)
    if not RecordedCase.objects.filter(pk=row.pk).exists():
        raise ValidationError("This case has just been deleted or erased.")
    _store(row, content)


def _store(row: RecordedCase, content: Any) -> None:
    case = cases.validated(content)
    is_taken = row.suite.recorded.filter(name=case.name).exclude(pk=row.pk).exists()
    if is_taken or any(each["name"] == case.name for each in row.suite.cases):
        raise ValidationError(f"Another case is named {case.name!r}.")
    own = Attachment.objects.filter(run__session=row.run.session_id).values_list("file", flat=True)
    if {each.file_id for each in case.all_attachments} - {"", *own}:
        raise ValidationError("A `file_id` must be that of a file in the run's session.")
    storage.use(row.tenant, len(jsontext.encode(content)) - len(jsontext.encode(row.content)))
    row.name, row.content = case.name, content
    row.save()


@transaction.atomic
def remove(row: RecordedCase) -> None:
    """Its trials in every result go with it."""
    lock_tenants(row.tenant_id)
    row.delete()
    storage.note_removal(row.tenant_id)
