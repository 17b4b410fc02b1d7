"""Erasing what is older than a tenant wants to keep."""

from datetime import timedelta

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from runs_app.models import Run
from runs_app.store.batches import BATCH, change_all, commit_all
from runs_app.store.erasure import close_some, erase_runs, erase_some
from runs_app.store.replaced_writes import unquote
from runs_app.store.sessions import retitle
from sessions_app.lib.background import logging_failure
from sessions_app.lib.ids import first_id_at
from sessions_app.models import Session, Tenant
from sessions_app.models.tenants import MAX_RETENTION_DAYS

SESSIONS_AT_ONCE = 500


def sweep() -> None:
    for tenant in Tenant.objects.filter(retention_days__lte=MAX_RETENTION_DAYS):
        with logging_failure("Retention", tenant=tenant.slug):
            _sweep(tenant)


def _sweep(tenant: Tenant) -> None:
    cutoff = timezone.now() - timedelta(days=tenant.retention_days or 0)
    change_all(tenant.pk, tenant.user_usage.filter(day__lt=cutoff.date()), QuerySet.delete)
    first_kept = first_id_at("run", cutoff)
    runs = Run.objects.filter(session=OuterRef("pk"))
    is_due = Exists(runs.filter(id__lt=first_kept, is_erased=False)) | ~Exists(runs)
    old = tenant.sessions.filter(is_due, name__isnull=False, id__lt=first_id_at("ses", cutoff))
    after = ""
    while sessions := list(old.filter(id__gt=after).order_by("id")[:SESSIONS_AT_ONCE]):
        for session in sessions:
            commit_all(tenant.pk, _trim_some, session, first_kept)
        after = sessions[-1].id


def _trim_some(session: Session, first_kept: str) -> bool:
    """Returns whether more is left. A session with an unfinished run waits for the next sweep."""
    # A recent call from outside is no obstacle, or an agent that is always busy would keep it all.
    unfinished = session.runs.exclude(status__in=Run.FINAL)
    if unfinished.exclude(kind=Run.CALL, id__gte=first_kept).exists():
        return False
    if not session.runs.filter(id__gte=first_kept).exists():
        whole = Session.objects.filter(pk=session.pk)
        close_some(whole)
        return erase_some(whole)
    old = session.runs.filter(id__lt=first_kept, is_erased=False).order_by("id")
    next_batch_from = old.values_list("id", flat=True)[BATCH : BATCH + 1].first()
    _cut_before(session, next_batch_from or first_kept)
    return next_batch_from is not None


def _cut_before(session: Session, first_kept: str) -> None:
    old = session.runs.filter(id__lt=first_kept, is_erased=False)
    unquote(session.pk, old)
    erase_runs(old)
    # Cut at the first prompt after the old runs' last message. Summaries may quote them, so go too.
    messages = session.messages.order_by("position")
    last_old = messages.filter(run_id__lt=first_kept).last()
    next_turn = messages.filter(
        kind="prompt", position__gt=last_old.position if last_old else -1
    ).first()
    messages.filter(
        Q(position__lt=next_turn.position) | Q(kind="summary") if next_turn else Q()
    ).delete()
    Session.objects.filter(pk=session.pk).update(trims=F("trims") + 1)
    retitle(session.pk)
