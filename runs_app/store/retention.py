"""Erasing what is older than a tenant wants to keep."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q
from django.utils import timezone

from runs_app.models import Run
from runs_app.store.erasure import erase_runs, erase_session
from runs_app.store.locks import lock_tenants
from sessions_app.ids import first_id_at
from sessions_app.models import Session, Tenant

SESSIONS_AT_ONCE = 500


def sweep() -> None:
    for tenant in Tenant.objects.exclude(retention_days=None):
        cutoff = timezone.now() - timedelta(days=tenant.retention_days or 0)
        first_kept = first_id_at("run", cutoff)
        runs = Run.objects.filter(session=OuterRef("pk"))
        is_due = Exists(runs.filter(id__lt=first_kept, is_erased=False)) | ~Exists(runs)
        old = tenant.sessions.filter(is_due, name__isnull=False, id__lt=first_id_at("ses", cutoff))
        after = ""
        while sessions := list(old.filter(id__gt=after).order_by("id")[:SESSIONS_AT_ONCE]):
            for session in sessions:
                _trim(session, first_kept)
            after = sessions[-1].id


@transaction.atomic
def _trim(session: Session, first_kept: str) -> None:
    """A session with an unfinished run waits for the next sweep."""
    lock_tenants(session.tenant_id)
    if session.runs.exclude(status__in=Run.FINAL).exists():
        return
    if not session.runs.filter(id__gte=first_kept).exists():
        erase_session(session)
        return
    erase_runs(session.runs.filter(id__lt=first_kept, is_erased=False))
    # The cut falls between turns, after the old runs' last word. A summary may quote any of them.
    messages = session.messages.order_by("position")
    last_old = messages.filter(run_id__lt=first_kept).last()
    next_turn = messages.filter(
        kind="prompt", position__gt=last_old.position if last_old else -1
    ).first()
    messages.filter(
        Q(position__lt=next_turn.position) | Q(kind="summary") if next_turn else Q()
    ).delete()
    Session.objects.filter(pk=session.pk).update(trims=F("trims") + 1)
