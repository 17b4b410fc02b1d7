"""A run in memory, with the changes that its next commit will write.

The journal does no I/O. The agent loop writes into it, and so does the store when it ends a run
that has no task, so the rules for pausing and ending a run are the same for both.
"""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from runs_app.budgets import OpenCall, Reservation
from runs_app.events.types import Done, Entry, Error, ModelCall, RunEvent, Text
from runs_app.limits import LimitCheck, LimitResult
from runs_app.models import Approval, Run, ToolCall
from runs_app.models.usage import totals
from runs_app.policy import unknown_outcomes
from sessions_app.database import bulk
from sessions_app.database.bulk import Row
from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.models import Message

UNKNOWN = "The call may or may not have taken effect. Check before asking for it again."

# The columns of a run that change while it runs.
_PROGRESS = (
    *("id", "status", "text", "finish_reason", "error", "finished_at", "fencing_token", "seq"),
    *("tool_rounds", "crashes", "reserved", "open_call", "fallback", "tokens_left", *Run.COUNTS),
    *("is_delivered", "has_writes", "fingerprint", "output", "output_retries"),
)


class TranscriptVersion(NamedTuple):
    """How often retention has cut a transcript, and its length. Any change to it changes this."""

    trims: int = 0
    length: int = 0


@dataclass
class WriteBatch:
    """The changes to one run that go into one commit."""

    run: Row = field(default_factory=dict)
    tenant_id: int = 0
    app_id: int = 0
    user_id: str = ""
    expects: int = 0  # The fencing token that the stored run must have, or nothing is written.
    entries: list[Entry] = field(default_factory=list)
    events: list[Row] = field(default_factory=list)
    messages: list[Row] = field(default_factory=list)
    calls: dict[str, Row] = field(default_factory=dict)
    approvals: list[Row] = field(default_factory=list)
    unknown_outcomes: list[Row] = field(default_factory=list)
    # By id: the calls that start counting towards limits, and those that no longer count.
    counted: dict[str, list[LimitCheck]] = field(default_factory=dict)
    uncounted: dict[str, list[LimitCheck]] = field(default_factory=dict)
    # The rows that are written in place of those in `calls` for calls that would pass a limit.
    unstarted: dict[str, Row] = field(default_factory=dict)
    # For each model call that ended: its accounts, what it had reserved, and a row of usage.
    charges: list[tuple[list[str], int, Row]] = field(default_factory=list)
    # The accounts of an advance, and how much of it goes back to them unused.
    released: tuple[list[str], int] | None = None
    reservation: Reservation | None = None
    closes_approvals: bool = False
    erases_user_tokens: bool = False
    ends_run: bool = False
    parent_id: str | None = None
    may_have_children: bool = False


class Fenced(Exception):
    """Another process or an erasure has taken the run away, or it is back in the queue."""


class CommitResult(NamedTuple):
    """The stored state of a run after a commit."""

    fencing_token: int
    reserved: int | None
    cancel_requested: bool
    nudged: bool
    revision: int
    has_queue: bool
    exhausted: str | None = None  # This and the next name the budget that is short.
    contended: str | None = None
    limits: dict[str, LimitResult] | None = None  # for each call in the batch's `counted`


def new_fencing_token() -> int:
    return random.getrandbits(62)


class Journal:
    def __init__(self, run: Run, before_event: Callable[[], None] | None = None) -> None:
        self.run = run
        self.before_event = before_event
        # Whether `run.reserved` is an advance that no model call has used. It lasts for one commit.
        self.has_advance = False
        self._batch = WriteBatch()

    def take_batch(self, reservation: Reservation | None = None) -> WriteBatch:
        self._end_advance()
        batch, self._batch = self._batch, WriteBatch()
        batch.tenant_id, batch.expects, batch.reservation = (
            self.run.tenant_id,
            self.run.fencing_token,
            reservation,
        )
        batch.app_id, batch.user_id = self.run.app_id, self.run.user_id
        batch.parent_id, batch.may_have_children = self.run.parent_id, self.run.may_have_children
        self.run.fencing_token = new_fencing_token()
        batch.run = bulk.row(self.run, _PROGRESS)
        return batch

    def emit(self, event: RunEvent) -> None:
        if self.before_event:
            self.before_event()
        self.run.seq = seq = self.run.seq + 1
        row = {
            "run_id": self.run.id,
            "seq": seq,
            "type": event["type"],
            "data": jsontext.dumps(event),
        }
        self._batch.entries.append((seq, event))
        self._batch.events.append(row | {"at": bulk.timestamp(datetime.now(UTC))})

    def keep_message(self, line: Row) -> None:
        place = {"session_id": self.run.session_id, "created_at": datetime.now(UTC)}
        self._batch.messages.append(bulk.row_of(Message, line | place | {"is_rewound": False}))

    def keep_call(self, call: ToolCall) -> None:
        self.run.has_writes |= call.state in ("started", "waiting")
        self._batch.calls[call.id] = bulk.row(call)

    def keep_approval(self, approval: Approval) -> None:
        self._batch.approvals.append(bulk.row(approval))

    def count_call(self, call: ToolCall, limits: list[LimitCheck]) -> None:
        """If one of the limits has no room, the next commit stores the call as it is now."""
        self._batch.counted[call.id], self._batch.unstarted[call.id] = limits, bulk.row(call)

    def uncount_call(self, call: ToolCall, limits: list[LimitCheck]) -> None:
        self._batch.uncounted[call.id] = limits

    def finish_call(self, call: ToolCall, output: Any, *, is_error: bool = False) -> None:
        call.state, call.output, call.is_error = "finished", output, is_error
        self._tell_result(call)

    def fail_call(self, call: ToolCall, why: str, *, is_denial: bool = False) -> None:
        """Finish a call that did not run."""
        call.was_refused = True
        output = {"error": why, "denied": True} if is_denial else {"error": why}
        self.finish_call(call, output, is_error=True)

    def lose_call(self, call: ToolCall, output: dict[str, Any]) -> None:
        """Finish a call whose outcome cannot be known."""
        call.state, call.is_error = "unknown", True
        call.output = output | {"outcome": "unknown", "advice": UNKNOWN}
        self._batch.unknown_outcomes += map(bulk.row, unknown_outcomes.records_of(self.run, call))
        self._tell_result(call)

    def _tell_result(self, call: ToolCall) -> None:
        event: Any = {
            "type": "tool_result",
            "tool_call_id": call.id,
            "name": call.name,
            "output": call.output,
        }
        if call.evaluation and call.evaluation["bound"] and not call.was_refused:
            event["input"] = call.input
        self.emit(event | {"is_error": True} if call.is_error else event)
        self.keep_call(call)

    def use_advance(self, reservation: Reservation) -> bool:
        """Turn the advance into this reservation if it covers that, and give back the rest."""
        run = self.run
        covers = (
            self.has_advance
            and run.open_call["accounts"] == list(reservation.limits)
            and reservation.most <= (run.reserved or 0)
        )
        self._end_advance(keep=reservation.most if covers else None)
        return covers

    def _end_advance(self, keep: int | None = None) -> None:
        if self.has_advance:
            run, self.has_advance = self.run, False
            self._batch.released = (run.open_call["accounts"], (run.reserved or 0) - (keep or 0))
            run.reserved, run.open_call = keep, None

    def settle(self, outcome: str, ms: int = 0) -> None:
        """Charge the open model call for what it used, and free its reservation."""
        self._end_advance()
        run = self.run
        if run.reserved is None:
            return
        call: OpenCall = run.open_call
        counts, model = call["counts"], call["model"]
        self._batch.charges.append((call["accounts"], run.reserved, self._add_usage(model, counts)))
        run.reserved = run.open_call = None
        self.emit(
            {
                "type": "model_call",
                "model": model,
                "usage": totals(counts),
                "outcome": outcome,
                "ms": ms,
            }
        )

    def charge_reported(
        self,
        model: str,
        accounts: list[str],
        counts: dict[str, int],
        digest: str,
        *,
        is_priced: bool,
    ) -> None:
        """Charge for a model call that a connected agent says it made."""
        tokens, row = sum(counts.values()) - counts["cost"], self._add_usage(model, counts)
        row |= {"reported_tokens": tokens, "reported_cost": counts["cost"]}
        row["unpriced_tokens"] = 0 if is_priced else tokens
        self._batch.charges.append((accounts, 0, row))
        event = ModelCall(
            type="model_call", model=model, usage=totals(counts), outcome="reported", ms=0
        )
        event["usage"]["reported"], event["unpriced"] = True, not is_priced
        self.emit({**event, "report": digest} if digest else event)

    def _add_usage(self, model: str, counts: dict[str, int]) -> Row:
        """Add to the run's counts. Returns the row to add to the day's."""
        run = self.run
        for name, count in counts.items():
            setattr(run, name, getattr(run, name) + count)
        return {
            "tenant_id": run.tenant_id,
            "day": datetime.now(UTC).date().isoformat(),
            "model": model,
            "skill": run.skill,
            "app_id": run.app_id,
            **counts,
        }

    def recover(self) -> None:
        """Note that the run was taken over after a crash, and charge for a model call it lost."""
        self.emit({"type": "recovered"})
        if self.run.reserved is not None:
            self.settle("lost")
            # Readers may have seen more of that call's text than was stored.
            self.emit({"type": "text_reset"})

    def pause(self) -> None:
        self.run.status = Run.Status.AWAITING_APPROVAL
        self.emit(
            {
                "type": "paused",
                "text": self.run.text,
                "usage": self.run.usage,
                "model": self.run.answered_by,
            }
        )

    def finish(
        self, reason: str, calls: Iterable[ToolCall] = (), metadata: jsontext.Json | None = None
    ) -> None:
        run = self.run
        self._close(Run.Status.CANCELLED if reason == "cancelled" else Run.Status.DONE, calls)
        run.finish_reason = reason
        self.emit({"type": "usage", "usage": run.usage, "model": run.answered_by})
        text: Text = {"type": "text", "text": run.text}
        self.emit({**text, "metadata": metadata} if metadata else text)
        done: Done = {"type": "done", "usage": run.usage, "finish_reason": reason}
        self.emit(done if run.output_schema is None else {**done, "output": run.output})

    def fail(
        self, error: RelayError, calls: Iterable[ToolCall] = (), *, in_doubt: bool = False
    ) -> None:
        """With `in_doubt`, even a call that is not stored as started may have run."""
        self._close(Run.Status.FAILED, calls, in_doubt)
        code = "internal_error" if error.code == "internal" else error.code
        event: Error = {"type": "error", "code": code, "message": error.message}
        if error.details:
            event["details"] = error.details
        self.run.error = {key: value for key, value in event.items() if key != "type"}
        self.emit(event)

    def _close(self, status: Run.Status, calls: Iterable[ToolCall], in_doubt: bool = False) -> None:
        """However a run ends, it leaves no money reserved and no call without a result."""
        self.settle("interrupted")
        for call in calls:
            self._batch.closes_approvals |= call.state in ("waiting", "approved")
            if call.state == "started" or (in_doubt and not call.is_finished):
                self.lose_call(call, {"error": f"The run ended ({status}) with the call open."})
            elif not call.is_finished:
                self.fail_call(call, f"The run ended ({status}) before the call could run.")
        run = self.run
        run.status, run.finished_at = status, datetime.now(UTC)
        self._batch.ends_run, self._batch.erases_user_tokens = True, bool(run.user_tokens)
        run.has_writes |= in_doubt
        if not (run.has_writes or run.is_delivered):
            run.fingerprint = None
