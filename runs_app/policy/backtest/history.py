"""Reading a tenant's stored calls, oldest first, in short queries."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Case, F, When

from runs_app.models import Requirement, ToolCall
from runs_app.models.backtests import MAX_CALLS
from sessions_app.fields import JsonField
from sessions_app.lib.ids import first_id_at
from sessions_app.lib.jsontext import Json

CHUNK = 500


class StoredCall(NamedTuple):
    id: str
    name: str
    input: Any
    state: str
    is_error: bool
    was_refused: bool
    evaluation: Json | None
    run_id: str
    session_id: str
    # Its run's.
    user_id: str
    claims: Json | None
    plan_id: str | None
    is_erased: bool
    # Its approval's. They are None if the call never waited.
    status: str | None
    requirements: list[Requirement] | None
    reason: str | None
    asked_input: Any
    edited_input: Any
    output: Any  # It is read only if the call was refused, or if a rule needs it.

    @property
    def at(self) -> datetime:
        """When its policy was first evaluated, or else when the model asked for it."""
        if self.evaluation:
            return datetime.fromisoformat(self.evaluation["asked_at"])
        return _time_of(self.id)


_COLUMNS = (
    *StoredCall._fields[:9],
    *("run__user_id", "run__claims", "run__plan_id", "run__is_erased"),
    *("approval__status", "approval__requirements", "approval__reason"),
    *("approval__input", "approval__approved_input"),
)


class Selection(NamedTuple):
    earlier: list[str]  # These are not judged, but count towards the limits of the others.
    ids: list[str]
    is_complete: bool  # Whether `earlier` reaches back over the longest window.


def select(tenant_id: int, names: Collection[str], last: int, window_s: int) -> Selection:
    calls = ToolCall.objects.filter(run__tenant=tenant_id, name__in=names)
    newest = calls.order_by("-id").values_list("id", flat=True)
    ids, earlier = list(newest[:last]), []
    if window_s and len(ids) == last:
        since = first_id_at("tc", _time_of(ids[-1]) - timedelta(seconds=window_s))
        earlier = list(newest.filter(id__lt=ids[-1], id__gte=since)[:MAX_CALLS])
    return Selection(earlier[::-1], ids[::-1], len(earlier) < MAX_CALLS)


def chunks(ids: list[str], *, with_outputs: bool) -> Iterator[list[StoredCall]]:
    refusal = Case(When(was_refused=True, then="output"), output_field=JsonField())
    rows = ToolCall.objects.values_list(*_COLUMNS, F("output") if with_outputs else refusal)
    for at in range(0, len(ids), CHUNK):
        yield list(map(StoredCall._make, rows.filter(pk__in=ids[at : at + CHUNK])))


def _time_of(id: str) -> datetime:
    return datetime.fromtimestamp(int(id[-32:-16], 16) / 10**9, UTC)
