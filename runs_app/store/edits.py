"""Editing and regenerating: a new run takes the place of a turn, and of all turns after it.

Admission marks the old runs and cancels them. One of them may still be finishing a write, so the
transcript is rewound only later, when the session's next run is claimed and none is running.
The caller of each function holds the tenant's lock.
"""

from datetime import timedelta
from typing import NamedTuple

from django.db.models import Q, QuerySet
from django.utils import timezone

from runs_app.events import topics
from runs_app.models import Approval, Run, ToolCall
from runs_app.run_requests import PreparedRun
from runs_app.store.endings import end_some, request_cancel
from runs_app.store.replaced_writes import note_on_writes
from runs_app.store.sessions import retitle
from sessions_app.errors import RelayError, not_found
from sessions_app.lib.bus import bus
from sessions_app.models import Message, Session
from sessions_app.parts import text_block

# A second request to regenerate a message, this soon after the first, is taken for a double click.
DOUBLE_CLICK = timedelta(seconds=2)


class Edit(NamedTuple):
    run: Run  # The first run to replace or, for a repeat, the run that has already replaced it.
    is_repeat: bool = False


def find(prepared: PreparedRun, session_id: str) -> Edit | None:
    """None if the request names a message that never reached Relay, which makes it a new one."""
    request = prepared.request
    runs = Run.objects.filter(session=session_id, is_erased=False).order_by("id")
    runs = runs.exclude(kind=Run.CALL)
    if request.replaces:
        if not (run := runs.filter(pk=request.replaces).first()):
            raise not_found("run", request.replaces)
    else:
        # A chat that was loaded from Relay knows each message by the id of its run.
        named = Q(message_key=request.message_key) | Q(pk=request.replaces_message)
        if not (run := runs.filter(named).last()):
            return None
        if not run.replaced_by and _has_just_begun(run) and _asks_the_same(prepared, run):
            return Edit(run, is_repeat=True)
    return _late_edit(prepared, run, runs) if run.replaced_by else Edit(run)


def _has_just_begun(run: Run) -> bool:
    is_under_way = run.status in ("queued", "running") and not run.cancel_requested
    return bool(run.replaces) and is_under_way and timezone.now() - run.created_at < DOUBLE_CLICK


def _late_edit(prepared: PreparedRun, old: Run, runs: QuerySet[Run]) -> Edit:
    """The turn is already gone. Only a repeat of the request that replaced it is accepted."""
    current, *later = runs.filter(id__gt=old.id, replaced_by="")[:2]
    if current.replaces >= old.id and _asks_the_same(prepared, current):
        if current.status not in ("failed", "cancelled"):
            return Edit(current, is_repeat=True)
        if not later:
            return Edit(current)
    raise already_replaced(old)


def already_replaced(run: Run) -> RelayError:
    message = "This turn has already been edited or regenerated. Load the conversation again."
    return RelayError("already_replaced", message, details={"replaced_by": run.replaced_by})


def _asks_the_same(prepared: PreparedRun, run: Run) -> bool:
    request, plan, model = prepared.request, prepared.plan, prepared.model
    asked = (request.parts, request.payload, request.agent, plan and plan.id)
    return (
        asked == (run.parts, run.payload, run.agent, run.plan_id)
        and prepared.output_schema == run.output_schema
        and (not model or model.name == run.model)
    )


def apply(run: Run) -> None:
    """Mark and cancel what the stored run replaces. From this commit on, no call can be decided."""
    old = Run.objects.filter(session=run.session_id, id__gte=run.replaces, id__lt=run.id)
    old = old.exclude(parent__lt=run.replaces)  # An earlier event may have made a call since.
    old.filter(replaced_by="").update(replaced_by=run.id)
    for running in old.filter(status="running").only("pk"):
        request_cancel(running)
        pending = Approval.objects.filter(run=running, status="pending")
        if pending.update(status="cancelled", needs=[], decided_at=timezone.now()):
            bus.publish_on_commit(topics.approvals(run.tenant_id))
    _end_idle(old)
    Session.objects.filter(pk=run.session_id).update(needs_rewind=True)
    retitle(run.session_id)
    run.session.refresh_from_db(fields=["title"])


def _end_idle(runs: QuerySet[Run]) -> None:
    while end_some(runs.filter(status__in=("queued", "awaiting_approval"))):
        continue


def rewind(run: Run) -> None:
    """Take the transcript back to how it was before the first message of a replaced run.

    All later messages go, because a summary, or the answer of an earlier run that had to wait, may
    quote a replaced one. What is left is a prompt that the model was sent before, so its thinking
    and the provider's cache stay valid. `run` is the session's next, and none is running.
    """
    session = run.session
    replaced = session.runs.exclude(replaced_by="")
    _end_idle(replaced)  # One that was running at the edit may have paused since.
    Session.objects.filter(pk=session.pk).update(needs_rewind=False)
    messages = session.messages.filter(is_rewound=False).order_by("position")
    states = messages.values_list("position", "window_start", "unreported_calls")
    if not (first := states.filter(run_id__in=replaced.values("pk")).first()):
        return
    leaving = list(states.filter(position__gte=first[0]))
    position = leaving[-1][0] + 1
    _, window_start, unreported = states.filter(position__lt=first[0]).last() or (0, position, None)
    # The model must hear again of what the runs that stay did meanwhile. The last answer's calls
    # stay at the end of the list, where `Transcript.report` expects them.
    meanwhile = {id for *_, calls in leaving for id in calls or ()}.difference(unreported or ())
    carried = ToolCall.objects.filter(pk__in=meanwhile, run__replaced_by="", run__is_erased=False)
    messages.filter(position__gte=first[0]).update(is_rewound=True)
    note = note_on_writes(session.pk)
    # The message must belong to a run that stays, or the next rewind would begin at it.
    staying = session.runs.filter(replaced_by="", id__gte=run.id).exclude(kind=Run.CALL)
    session.messages.create(
        position=position,
        kind=Message.Kind.REWIND,
        run_id=staying.only("pk").earliest("id").id,
        content=[text_block(note)] if note else [],
        size=0,
        window_start=window_start,
        unreported_calls=[*carried.values_list("pk", flat=True), *(unreported or ())] or None,
    )
