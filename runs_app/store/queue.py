"""Handing runs to processes: leases, the queue, and runs whose process has died."""

from datetime import timedelta
from typing import NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

from runs_app.models import Lease, Run
from runs_app.store.endings import end
from runs_app.store.journal import new_stamp
from runs_app.store.locks import lock_tenants
from sessions_app import bulk
from sessions_app.bus import PROCESS
from sessions_app.errors import RelayError
from sessions_app.models import Tenant

# For each tenant in one round, so that a long queue does not hold up a short one.
CLAIM_BATCH = 32
# Not fewer, because a run also counts the deaths that other runs or the host caused.
MAX_CRASHES = 6

_CLAIM = ("id", "status", "process", "stamp", "started_at", "nudged", "crashes")
_RUNNING = "SELECT count(*) FROM runs_app_run WHERE status = 'running' AND tenant_id = %s"
_IN_LINE = """
    SELECT id FROM runs_app_run run WHERE status = 'queued' AND tenant_id = %s AND NOT EXISTS (
        SELECT 1 FROM runs_app_run ahead
        WHERE ahead.session_id = run.session_id AND ahead.status IN ('queued', 'running')
            AND (ahead.status = 'running' OR ahead.id < run.id)
    ) ORDER BY id LIMIT %s
"""


class Running(NamedTuple):
    id: str
    tenant_id: int
    process: str
    cancel_requested: bool


def renew_lease() -> None:
    """By the database's clock, which is the only one that all processes share."""
    expires_at = Now() + timedelta(seconds=settings.RELAY_LEASE_SECONDS)
    if not Lease.objects.filter(pk=PROCESS).update(expires_at=expires_at):
        Lease.objects.filter(expires_at__lt=Now() - timedelta(days=1)).delete()
        Lease.objects.create(pk=PROCESS, expires_at=expires_at)


def give_up_lease() -> None:
    Lease.objects.filter(pk=PROCESS).delete()


def live_processes() -> set[str]:
    return set(Lease.objects.filter(expires_at__gt=Now()).values_list("pk", flat=True))


def running_runs() -> list[Running]:
    sql = (
        "SELECT id, tenant_id, process, cancel_requested FROM runs_app_run WHERE status = 'running'"
    )
    return [Running(*row) for row in bulk.select(sql)]


def claim_queued() -> list[Run]:
    """Take the runs whose turn has come, in their session and within their tenant's limit."""
    queued = bulk.select("SELECT DISTINCT tenant_id FROM runs_app_run WHERE status = 'queued'")
    if not (tenant_ids := [tenant_id for (tenant_id,) in queued]):
        return []
    with transaction.atomic():
        lock_tenants(*tenant_ids)
        tenants = Tenant.objects.filter(pk__in=tenant_ids)
        ids = [id for tenant in tenants for id in _next_in_line(tenant)]
        return _take(list(Run.objects.filter(pk__in=ids).select_related("tenant").order_by("id")))


@transaction.atomic
def claim_abandoned(abandoned: list[Running]) -> list[Run]:
    """Take over running runs that no task is working on."""
    lock_tenants(*(each.tenant_id for each in abandoned))
    owners = {each.id: each.process for each in abandoned}
    taken = []
    for run in Run.objects.filter(pk__in=owners, status="running").select_related("tenant"):
        if run.process != owners[run.pk]:
            continue
        run.crashes += 1
        if run.crashes < MAX_CRASHES:
            taken.append(run)
        else:
            end(
                run, RelayError("internal", f"The run's process died {run.crashes} times in a row.")
            )
    return _take(taken)


def _next_in_line(tenant: Tenant) -> list[str]:
    [(running,)] = bulk.select(_RUNNING, tenant.pk)
    room = min(tenant.runs_at_once - running, CLAIM_BATCH)
    return [id for (id,) in bulk.select(_IN_LINE, tenant.pk, room)] if room > 0 else []


def _take(runs: list[Run]) -> list[Run]:
    for run in runs:
        run.status, run.process, run.stamp, run.nudged = "running", PROCESS, new_stamp(), False
        run.started_at = run.started_at or timezone.now()
    bulk.update(Run, [bulk.row(run, _CLAIM) for run in runs])
    return runs
