"""The tool calls of a connected agent. Each is a run of its own, a child of its event's run.

The parent repeats its children's events, so that its clients see the calls as they would see a
hosted agent's.
"""

from collections import Counter
from collections.abc import Collection
from typing import Any, Self

from django.db.models import Count, Q

from runs_app.events import topics
from runs_app.events.types import RunEvent, ToolResult
from runs_app.models import Event, Run
from sessions_app.errors import RelayError
from sessions_app.lib.bus import bus

MAX_CALLS = 200  # for one event
MAX_UNDER_WAY = 32  # Calls that wait for a person do not count.
CALL_EVENTS = ("tool_call", "tool_awaiting_approval", "approval_decided", "tool_result")

# Conditions on a connected agent's run that has reached its agent, and has not been told to stop.
IS_OPEN = Q(
    kind="connected",
    is_delivered=True,
    finished_at=None,
    cancel_requested=False,
    session__is_erasing=False,
)


def no_open_event() -> RelayError:
    """An event of another agent gets the same error as one that has ended."""
    return RelayError("event_not_found", "This agent has no open event with that event_id.")


def check_room(parent_id: str) -> None:
    """Refuse a new call if its event has ended or has made too many. The caller holds the lock."""
    if not Run.objects.filter(IS_OPEN, pk=parent_id).exists():
        raise no_open_event()
    counts = Run.objects.filter(parent=parent_id).aggregate(
        made=Count("pk"), under_way=Count("pk", filter=Q(status__in=("queued", "running")))
    )
    if counts["made"] >= MAX_CALLS:
        raise RelayError("rate_limited", f"One event may make {MAX_CALLS} tool calls.")
    if counts["under_way"] >= MAX_UNDER_WAY:
        message = f"One event may run {MAX_UNDER_WAY} tool calls at once. Wait for a result."
        raise RelayError("rate_limited", message)


def resume(run_ids: Collection[str]) -> None:
    """Queue paused runs. One that is still running is queued when it pauses."""
    runs = Run.objects.filter(pk__in=run_ids)
    runs.filter(status__in=("queued", "running")).update(nudged=True)
    if runs.filter(status="awaiting_approval").update(status="queued"):
        bus.publish_on_commit(topics.QUEUE)


def tell_parents(parent_ids: set[str]) -> None:
    """Have these runs read what their calls have done."""
    if parent_ids:
        resume(parent_ids)
    for parent_id in parent_ids:
        bus.publish_on_commit(topics.calls(parent_id))


class ChildCalls:
    """Which of its children's events a run has repeated, and which calls are still open."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._repeated: Counter[str] = Counter()  # How many events of each call.
        self._open: dict[str, Any] = {}  # The last event of each call that has no result.
        self._ended: list[str] = []  # The children that have nothing more to tell.
        self.statuses: set[str] = set()  # Those of the unfinished children, at the last reading.

    @classmethod
    def load(cls, run_id: str) -> Self:
        calls = cls(run_id)
        events = Event.objects.filter(run=run_id, type__in=CALL_EVENTS).order_by("seq")
        for event in events.values_list("data", flat=True):
            calls._note(event)
        return calls

    @property
    def all_wait(self) -> bool:
        """Whether there are open calls, and each waits for a person."""
        return self.statuses == {"awaiting_approval"}

    def read(self) -> list[RunEvent]:
        """The children's new events. The caller must emit them all."""
        children = Run.objects.filter(parent=self._run_id).exclude(pk__in=self._ended)
        statuses = dict(children.values_list("pk", "status"))
        events = Event.objects.filter(run__in=list(statuses), type__in=CALL_EVENTS)
        seen, new = Counter[str](), []
        for event in list(events.order_by("run_id", "seq").values_list("data", flat=True)):
            seen[id := event["tool_call_id"]] += 1
            if seen[id] > self._repeated[id]:
                new.append(event)
                self._note(event)
        self._ended += [id for id, status in statuses.items() if status in Run.FINAL]
        self.statuses = set(statuses.values()).difference(Run.FINAL)
        return new

    def close(self) -> list[RunEvent]:
        """The last events for a run that ends, which leave no call without a result."""
        events = self.read()
        for id, last in self._open.items():
            why = "The run ended before the call had a result. It may still have taken effect."
            if last["type"] == "tool_awaiting_approval" and self.all_wait:
                why = "The run ended while the call was waiting."
            result = ToolResult(
                type="tool_result", tool_call_id=id, name=last["name"], output={"error": why}
            )
            events.append({**result, "is_error": True})
        return events

    def _note(self, event: Any) -> None:
        self._repeated[id := event["tool_call_id"]] += 1
        self._open[id] = self._open.get(id, {}) | event
        if event["type"] == "tool_result":
            del self._open[id]
