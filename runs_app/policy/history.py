"""The queries for what a verdict needs to know about a run's user and session."""

from typing import NamedTuple

from django.utils import timezone

from runs_app.models import Requirement, Run, ToolCall
from runs_app.policy import unknown_outcomes
from runs_app.store import replaced_writes
from sessions_app.database import bulk
from sessions_app.lib.jsontext import Json
from skills_app.context.profile import profile_of

# Every write asks this, and nearly always there is nothing to load.
_WHAT_CAME_BEFORE = f"""
    SELECT EXISTS (
        SELECT 1 FROM runs_app_toolcall
        WHERE session_id = %s AND state IN ('waiting', 'unknown') AND state {bulk.ANY}
    ), EXISTS (
        SELECT 1 FROM runs_app_unknownoutcome WHERE id {bulk.ANY} AND expires_at > %s
    ), EXISTS (SELECT 1 FROM runs_app_run WHERE session_id = %s AND replaced_by > '')
"""
_FIRST_READ = f"""
    SELECT name FROM runs_app_toolcall
    WHERE session_id = %s AND state IN ('finished', 'unknown') AND NOT was_refused
        AND NOT (id {bulk.ANY}) {{after}}
    ORDER BY name LIMIT 1
"""
# This skips from name to name in an index, because an outside agent's session may grow without end.
_TOOLS_READ = f"""
    WITH RECURSIVE seen (tool) AS (
        SELECT ({_FIRST_READ.format(after="")})
        UNION ALL
        SELECT ({_FIRST_READ.format(after="AND name > seen.tool")}) FROM seen WHERE tool IS NOT NULL
    )
    SELECT tool FROM seen WHERE tool IS NOT NULL
"""


class EarlierCalls(NamedTuple):
    open: list[ToolCall]  # The session's calls that wait for approval or had an unknown outcome.
    was_unknown: bool = False  # The same call of this user had an unknown outcome in the last day.
    confirmation: Requirement | None = None  # It is set if the call may repeat a replaced write.


def user_of(run: Run) -> Json:
    """What a rule sees as `user`. It is empty without a user, so a rule about the user applies."""
    return profile_of(run.tenant_id, run.user_id) | {"id": run.user_id} if run.user_id else {}


def earlier_calls(run: Run, call: ToolCall) -> EarlierCalls:
    # A call from outside would have joined an equal one that waits, unless its key sets it apart.
    states = ["unknown"] if run.scope == "call" else ["waiting", "unknown"]
    digests, now = unknown_outcomes.lookup_digests(run, call), bulk.timestamp(timezone.now())
    [(has_open, was_unknown, was_edited)] = bulk.select(
        _WHAT_CAME_BEFORE, run.session_id, states, digests, now, run.session_id
    )
    open: list[ToolCall] = []
    if has_open:
        calls = ToolCall.objects.filter(session=run.session_id, state__in=("waiting", "unknown"))
        open = list(calls.filter(state__in=states).select_related("approval"))
    confirmation = replaced_writes.confirmation_for(run, call) if was_edited else None
    return EarlierCalls(open, bool(was_unknown), confirmation)


def tools_read(run: Run, unread: list[str]) -> list[str]:
    """The tools whose results or errors the model has read in the run's session."""
    rows = bulk.select(_TOOLS_READ, run.session_id, unread, run.session_id, unread)
    return [name for (name,) in rows]
