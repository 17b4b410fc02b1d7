"""The queries for what a verdict needs to know about a run's user and session."""

from typing import NamedTuple

from runs_app.models import Requirement, Run, ToolCall
from runs_app.policy import replaced_writes, unknown_outcomes
from sessions_app.lib.jsontext import Json
from skills_app.context.profile import profile_of


class EarlierCalls(NamedTuple):
    open: list[ToolCall]  # The session's calls that wait for approval or had an unknown outcome.
    was_unknown: bool = False  # The same call of this user had an unknown outcome in the last day.
    confirmation: Requirement | None = None  # It is set if the call may repeat a replaced write.


def user_of(run: Run) -> Json:
    """What a rule sees as `user`. It is empty without a user, so a rule about the user applies."""
    return profile_of(run.tenant_id, run.user_id) | {"id": run.user_id} if run.user_id else {}


def earlier_calls(run: Run, call: ToolCall) -> EarlierCalls:
    calls = ToolCall.objects.filter(session_id=run.session_id, state__in=("waiting", "unknown"))
    if run.scope == "call":  # It would have joined an equal call, unless its key sets it apart.
        calls = calls.exclude(state="waiting")
    return EarlierCalls(
        list(calls.select_related("approval")),
        unknown_outcomes.is_remembered(run, call),
        replaced_writes.confirmation_for(run, call),
    )


def tools_read(run: Run, unread: list[str]) -> list[str]:
    """The tools whose results or errors the model has read in the run's session."""
    calls = ToolCall.objects.filter(run__in=Run.objects.filter(session_id=run.session_id))
    read = calls.filter(state__in=("finished", "unknown"), was_refused=False).exclude(pk__in=unread)
    return list(read.order_by("name").values_list("name", flat=True).distinct())
