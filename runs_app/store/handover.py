"""Moving a connected agent's run to the process that has the agent's socket."""

from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from runs_app import topics
from runs_app.models import Run
from runs_app.store.journal import new_stamp
from runs_app.store.locks import lock_tenants
from sessions_app import bulk
from sessions_app.bus import PROCESS, bus
from skills_app.models import Agent

STRANDED_AFTER = timedelta(seconds=1)

_AHEAD = """
    SELECT 1 FROM runs_app_run run JOIN sessions_app_session session ON session.id = run.session_id
    WHERE session.app_id = %s AND session.name = %s
        AND run.status IN ('queued', 'running') AND run.agent = %s AND run.id < %s
"""


def _running() -> QuerySet[Run]:
    return Run.objects.filter(status="running", kind="connected")


def awaits_answer(agent: Agent, run_id: str) -> bool:
    """Whether this agent was handed the run's event, and has yet to answer it."""
    its_own = _running().filter(tenant_id=agent.tenant_id, agent=agent.agent_id)
    return its_own.filter(pk=run_id, rounds=1).exists()


@transaction.atomic
def take(agent: Agent, run_id: str, offered_by: str | None) -> Run | None:
    """Take a run that was offered or, with no offer, one whose event the agent already has."""
    lock_tenants(agent.tenant_id)
    state = {"rounds": 0, "process": offered_by} if offered_by else {"rounds": 1}
    its_own = _running().filter(tenant_id=agent.tenant_id, agent=agent.agent_id)
    for run in its_own.filter(pk=run_id, **state).select_related("tenant"):
        run.process, run.stamp = PROCESS, new_stamp()
        bulk.update(Run, [bulk.row(run, ("id", "process", "stamp"))])
        bus.publish_on_commit(topics.moved(run.id), PROCESS)
        return run
    return None


def stranded() -> list[tuple[int, str, str, str]]:
    """The tenant, agent, id and process of each run whose offer the bus may have lost."""
    waiting = _running().filter(rounds=0, started_at__lt=timezone.now() - STRANDED_AFTER)
    return list(waiting.exclude(process=PROCESS).values_list("tenant_id", "agent", "id", "process"))


def is_behind(run: Run, session_name: str) -> bool:
    """Whether the session of that name has an earlier, unfinished run for the same agent."""
    return bool(bulk.select(_AHEAD, run.app_id, session_name, run.agent, run.id))


def stored_text(run: Run) -> str:
    events = run.events.filter(type="text_delta").order_by("seq")
    return "".join(data["delta"] for data in events.values_list("data", flat=True))
