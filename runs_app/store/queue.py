"""Handing runs to processes: leases, the queue, and runs whose process has died."""

from datetime import timedelta
from typing import NamedTuple

from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now
from django.utils import timezone

from runs_app.journal import new_fencing_token
from runs_app.models import Lease, Run
from runs_app.store import edits
from runs_app.store.endings import end
from runs_app.store.locks import lock_tenants, mark_connected
from sessions_app.database import bulk
from sessions_app.errors import RelayError
from sessions_app.lib.bus import PROCESS
from sessions_app.models import Tenant

# The most runs claimed for one tenant at a time, so that a long queue does not hold up a short one.
CLAIM_BATCH = 32
# A run fails at this many crashes. The last three count only if no other run was being retried.
MAX_CRASHES = 6
# The `process` of a run that waits to be retried. It stays `running`, so its session waits too.
NOBODY = ""

_CLAIM = (
    *("id", "status", "process", "fencing_token"),
    *("started_at", "nudged", "crashes", "awaited_account"),
)
_RUNNING = "SELECT count(*) FROM runs_app_run WHERE status = 'running' AND tenant_id = %s"
# A run that waits for budget is in the middle of its turn, so it keeps its place in its session.
# A call from outside neither waits for its session's runs nor holds them up.
_IN_LINE = """
    SELECT id, awaited_account FROM runs_app_run run
    WHERE status = 'queued' AND tenant_id = %s {among}
    AND (awaited_account = '' OR cancel_requested OR NOT EXISTS (
        SELECT 1 FROM runs_app_spend spend
        JOIN sessions_app_tenant tenant ON tenant.id = spend.tenant_id
        WHERE spend.tenant_id = run.tenant_id AND spend.account = run.awaited_account
            AND spend.reserved > 0 AND spend.spent + spend.reserved > run.awaited_ceiling
            AND tenant.revision = run.awaited_revision
    )) AND (kind = 'call' OR awaited_account <> '' OR NOT EXISTS (
        SELECT 1 FROM runs_app_run ahead
        WHERE ahead.session_id = run.session_id AND ahead.status IN ('queued', 'running')
            AND ahead.kind <> 'call'
            AND (ahead.status = 'running' OR ahead.awaited_account <> '' OR ahead.id < run.id)
    )) AND (SELECT name FROM sessions_app_session WHERE id = run.session_id) IS NOT NULL
    ORDER BY id LIMIT %s
"""
_AMONG = f"AND id {bulk.ANY}"
# A connected agent's call needs no free slot, since the events that wait for it may hold all.
_CHILDREN = "AND parent_id IS NOT NULL"
_ALL_RUNNING = """
    SELECT id, tenant_id, process, cancel_requested, crashes FROM runs_app_run
    WHERE status = 'running'
"""


class Running(NamedTuple):
    id: str
    tenant_id: int
    process: str
    cancel_requested: bool
    crashes: int


class Candidates(NamedTuple):
    """A tenant's queued runs that looked ready to start. They are checked again under its lock."""

    tenant: Tenant
    run_ids: list[str]


class Takeover(NamedTuple):
    run_id: str
    tenant_id: int
    process: str  # The process that has the run now.
    crashes: int
    starts: bool  # If false, the run waits to be retried later.


def renew_lease() -> None:
    """Leases use the database's clock, which is the only one that all processes share."""
    mark_connected(PROCESS)
    expires_at = Now() + timedelta(seconds=settings.RELAY_LEASE_SECONDS)
    # After the clock has stepped back, a dead process's lease would last that much longer.
    too_late = expires_at + timedelta(minutes=1)
    Lease.objects.filter(expires_at__gt=too_late).update(expires_at=expires_at)
    if not Lease.objects.filter(pk=PROCESS).update(expires_at=expires_at):
        Lease.objects.filter(expires_at__lt=Now() - timedelta(days=1)).delete()
        Lease.objects.create(pk=PROCESS, expires_at=expires_at)


def give_up_lease() -> None:
    Lease.objects.filter(pk=PROCESS).delete()


def live_processes() -> set[str]:
    return set(Lease.objects.filter(expires_at__gt=Now()).values_list("pk", flat=True))


def running_runs() -> list[Running]:
    return [Running(*row) for row in bulk.select(_ALL_RUNNING)]


def find_candidates(but: set[int]) -> list[Candidates]:
    """A long queue is slow to search, so this holds no lock."""
    queued = bulk.select("SELECT DISTINCT tenant_id FROM runs_app_run WHERE status = 'queued'")
    tenants = Tenant.objects.filter(pk__in={tenant_id for (tenant_id,) in queued} - but)
    return [Candidates(each, ids) for each in tenants if (ids := _next_in_line(each))]


@transaction.atomic
def claim_queued(candidates: list[Candidates]) -> list[list[Run]]:
    """Take the runs that are next in their sessions, up to their tenant's limit on running runs."""
    lock_tenants(*(tenant.pk for tenant, _ in candidates))
    ids = [id for tenant, ids in candidates for id in _next_in_line(tenant, _AMONG, ids)]
    runs = list(Run.objects.filter(pk__in=ids).select_related("tenant", "session").order_by("id"))
    for run in runs:
        if run.session.needs_rewind and run.kind != Run.CALL:
            edits.rewind(run)  # It also ends the run, if that is one of those that were replaced.
    runs = _take([run for run in runs if not run.replaced_by or run.kind == Run.CALL])
    return [[run for run in runs if run.tenant_id == tenant.pk] for tenant, _ in candidates]


@transaction.atomic
def take_over(takeovers: list[Takeover]) -> list[Run | None]:
    """Returns, for each takeover, the run if this process is to start it now, or else None."""
    lock_tenants(*(each.tenant_id for each in takeovers))
    by_id, starting, waiting = {each.run_id: each for each in takeovers}, {}, []
    for run in Run.objects.filter(pk__in=by_id, status="running").select_related("tenant"):
        takeover = by_id[run.pk]
        if run.process != takeover.process:
            continue
        run.crashes = takeover.crashes
        if run.crashes >= MAX_CRASHES:
            message = f"The run's process died {run.crashes} times in a row."
            end(run, RelayError("internal", message))
        elif takeover.starts:
            starting[run.pk] = run
        elif run.cancel_requested:
            end(run)
        else:
            run.process, run.fencing_token = NOBODY, new_fencing_token()
            waiting.append(run)
    bulk.update(Run, [bulk.row(run, _CLAIM) for run in waiting])
    _take(list(starting.values()))
    return [starting.get(each.run_id) for each in takeovers]


def _next_in_line(tenant: Tenant, among: str = "", *params: object) -> list[str]:
    [(running,)] = bulk.select(_RUNNING, tenant.pk)
    free_slots = min(tenant.runs_at_once - running, CLAIM_BATCH)
    if free_slots <= 0:
        among, free_slots = f"{among} {_CHILDREN}", CLAIM_BATCH
    rows = bulk.select(_IN_LINE.format(among=among), tenant.pk, *params, free_slots)
    # Of the runs that wait for one budget, only the first starts: it may need all that is free.
    firsts: dict[str, str] = {}
    for id, account in rows:
        firsts.setdefault(account or id, id)
    return list(firsts.values())


def _take(runs: list[Run]) -> list[Run]:
    for run in runs:
        run.status, run.process, run.nudged = "running", PROCESS, False
        run.fencing_token = new_fencing_token()
        run.started_at, run.awaited_account = run.started_at or timezone.now(), ""
    bulk.update(Run, [bulk.row(run, _CLAIM) for run in runs])
    return runs
