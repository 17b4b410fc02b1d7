"""Moving a connected agent's run to the process that has the agent's socket."""

from datetime import timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from runs_app.events import topics
from runs_app.journal import new_fencing_token
from runs_app.models import Run
from runs_app.store.agent_calls import resume
from runs_app.store.locks import lock_tenants
from sessions_app.database import bulk
from sessions_app.lib.bus import PROCESS, bus

STRANDED_AFTER = timedelta(seconds=1)

_AHEAD = """
    SELECT 1 FROM runs_app_run run JOIN sessions_app_session session ON session.id = run.session_id
    WHERE session.app_id = %s AND session.name = %s
        AND run.status IN ('queued', 'running') AND run.agent = %s AND run.id < %s
"""


class Claim(NamedTuple):
    """A request to move a run here, because it was offered or its agent sent a frame about it."""

    tenant_id: int
    agent_id: str
    run_id: str
    offered_by: str | None = None

    def holds_for(self, run: Run) -> bool:
        if (run.tenant_id, run.agent) != (self.tenant_id, self.agent_id):
            return False
        if self.offered_by:
            return not run.is_delivered and run.process == self.offered_by
        return run.is_delivered


def _running() -> QuerySet[Run]:
    return Run.objects.filter(status="running", kind="connected")


def status_of(claim: Claim) -> str | None:
    """The status of the run, or None if it has ended or the claim does not hold for it."""
    runs = Run.objects.filter(tenant_id=claim.tenant_id, pk=claim.run_id, kind="connected")
    run = runs.filter(finished_at=None).defer(*Run.REQUEST).first()
    return run.status if run and claim.holds_for(run) else None


@transaction.atomic
def wake(claim: Claim) -> None:
    lock_tenants(claim.tenant_id)
    resume([claim.run_id])


@transaction.atomic
def take(batch: list[Claim]) -> list[Run | None]:
    """Move the runs here. A new fencing token stops the process that had each of them."""
    lock_tenants(*(claim.tenant_id for claim in batch))
    claims = {claim.run_id: claim for claim in batch}
    found = _running().filter(pk__in=claims).select_related("tenant")
    runs = [run for run in found if claims[run.id].holds_for(run)]
    for run in runs:
        run.process, run.fencing_token = PROCESS, new_fencing_token()
        bus.publish_on_commit(topics.moved(run.id), PROCESS)
    bulk.update(Run, [bulk.row(run, ("id", "process", "fencing_token")) for run in runs])
    taken = {run.id: run for run in runs}
    return [taken.get(claim.run_id) for claim in batch]


def stranded() -> list[tuple[int, str, str, str]]:
    """Runs that have waited so long for a socket that the bus may have lost their offers."""
    waiting = _running().filter(is_delivered=False, started_at__lt=timezone.now() - STRANDED_AFTER)
    return list(waiting.exclude(process=PROCESS).values_list("tenant_id", "agent", "id", "process"))


def is_behind(run: Run, session_name: str) -> bool:
    """Whether the session of that name has an earlier, unfinished run for the same agent."""
    return bool(bulk.select(_AHEAD, run.app_id, session_name, run.agent, run.id))


class Said(NamedTuple):
    """What is stored of an agent's tokens."""

    text: str  # Since its last tool call.
    total_length: int
    is_whole: bool  # The run's last task paused, and so had stored everything.


def stored_text(run: Run) -> Said:
    text, length = "", 0
    events = run.events.filter(type__in=("text_delta", "tool_call")).order_by("seq")
    for data in events.values_list("data", flat=True):
        text = text + data["delta"] if "delta" in data else ""
        length += len(data.get("delta", ""))
    return Said(text, length, run.events.filter(seq=run.seq, type="paused").exists())
