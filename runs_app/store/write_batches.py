"""Writing the changes of many runs together, with one statement for each table."""

from collections.abc import Iterable

from django.db import transaction
from django.utils import timezone

from runs_app.budgets import Accounts, add_usage
from runs_app.events import metrics, topics
from runs_app.journal import CommitResult, Fenced, WriteBatch, new_fencing_token
from runs_app.models import Approval, Event, Run, ToolCall, UnknownOutcome
from runs_app.store import agent_calls, limits
from runs_app.store.notifications import events_of_batch, record
from runs_app.tracing import export as traces
from sessions_app.database import bulk
from sessions_app.database.bulk import Row
from sessions_app.lib.bus import bus
from sessions_app.models import Message

_CALL_PROGRESS = (
    "input",
    "target",
    "state",
    "note",
    "output",
    "files",
    "is_error",
    "was_refused",
    "evaluation",
    "announced_needs",
)
_RESULTS = f"""
    SELECT run.id, run.fencing_token, run.reserved, run.cancel_requested, run.nudged,
        tenant.revision,
        EXISTS (SELECT 1 FROM runs_app_run WHERE status = 'queued' AND tenant_id = run.tenant_id)
    FROM runs_app_run run JOIN sessions_app_tenant tenant ON tenant.id = run.tenant_id
    WHERE run.id {bulk.ANY}
"""


def write_batches(batches: list[WriteBatch], accounts: Accounts) -> list[CommitResult | Exception]:
    if not batches:
        return []
    rows = bulk.select(_RESULTS, [batch.run["id"] for batch in batches])
    results = {run_id: CommitResult(*rest) for run_id, *rest in rows}
    due = [
        batch
        for batch in batches
        if (s := results.get(batch.run["id"])) and s.fencing_token == batch.expects
    ]
    _charge(due, accounts)
    _apply_limits(batches, results)
    runs = []
    for batch in due:
        run_id = batch.run["id"]
        results[run_id] = result = _advance(batch, results[run_id], accounts)
        runs.append(batch.run | {"reserved": result.reserved, "status": _status(batch, result)})
    bulk.update(Run, runs)
    ended = [batch.run["id"] for batch in due if batch.erases_user_tokens]
    bulk.update(Run, [{"id": run_id, "user_tokens": None} for run_id in ended])
    _requeue_for_budget(due, results)
    bulk.insert(Event, [row for batch in due for row in batch.events])
    bulk.insert(Message, [row for batch in due for row in batch.messages])
    bulk.insert(
        ToolCall, [row for batch in due for row in _calls_of(batch, results)], or_set=_CALL_PROGRESS
    )
    bulk.insert(Approval, [row for batch in due for row in batch.approvals])
    unknown = {row["id"]: row for batch in due for row in batch.unknown_outcomes}
    bulk.insert(UnknownOutcome, list(unknown.values()), or_set=("expires_at",))
    _announce(due, runs, results)
    agent_calls.tell_parents({batch.parent_id for batch in due if batch.parent_id})
    # A batch whose new fencing token was already stored is the retry of a commit that succeeded.
    return [
        s
        if (s := results.get(batch.run["id"])) and s.fencing_token == batch.run["fencing_token"]
        else Fenced()
        for batch in batches
    ]


def _apply_limits(batches: list[WriteBatch], results: dict[str, CommitResult]) -> None:
    for batch in batches:
        if (batch.counted or batch.uncounted) and (result := results.get(batch.run["id"])):
            found = limits.apply(batch, is_repeat=result.fencing_token != batch.expects)
            results[batch.run["id"]] = result._replace(limits=found)


def _calls_of(batch: WriteBatch, results: dict[str, CommitResult]) -> Iterable[Row]:
    found = results[batch.run["id"]].limits or {}
    refused = {id: batch.unstarted[id] for id, result in found.items() if not result.is_counted}
    return (batch.calls | refused).values()


def _charge(batches: list[WriteBatch], accounts: Accounts) -> None:
    for batch in batches:
        if batch.released:
            accounts.add(batch.tenant_id, batch.released[0], reserved=-batch.released[1])
        for names, reserved, row in batch.charges:
            accounts.add(batch.tenant_id, names, spent=row["cost"], reserved=-reserved)
    add_usage((batch.user_id, row) for batch in batches for _, _, row in batch.charges)


def _advance(batch: WriteBatch, result: CommitResult, accounts: Accounts) -> CommitResult:
    result = result._replace(
        fencing_token=batch.run["fencing_token"], reserved=batch.run["reserved"]
    )
    if not batch.reservation:
        return result
    if account := accounts.exhausted(batch.tenant_id, batch.reservation):
        return result._replace(exhausted=account)
    if account := accounts.contended(batch.tenant_id, batch.reservation):
        return result._replace(contended=account)
    return result._replace(reserved=accounts.reserve(batch.tenant_id, batch.reservation))


def _requeue_for_budget(batches: list[WriteBatch], results: dict[str, CommitResult]) -> None:
    """Queue each run that must wait for budget. A new fencing token stops its present task."""
    rows = []
    for batch in batches:
        run_id = batch.run["id"]
        result = results[run_id]
        if batch.reservation and result.contended and not result.cancel_requested:
            results[run_id] = result._replace(fencing_token=new_fencing_token())
            rows.append(
                {
                    "id": run_id,
                    "status": "queued",
                    "fencing_token": results[run_id].fencing_token,
                    "awaited_account": result.contended,
                    "awaited_ceiling": (batch.reservation.limits[result.contended] or 0)
                    - batch.reservation.most,
                    "awaited_revision": result.revision,
                }
            )
            bus.publish_on_commit(topics.QUEUE)
            if batch.entries:
                bus.publish_on_commit(run_id, batch.entries)
    bulk.update(Run, rows)


def _status(batch: WriteBatch, result: CommitResult) -> str:
    must_resume = result.nudged or result.cancel_requested
    return (
        "queued"
        if batch.run["status"] == "awaiting_approval" and must_resume
        else batch.run["status"]
    )


def _announce(batches: list[WriteBatch], runs: list[Row], results: dict[str, CommitResult]) -> None:
    # An agent's call is counted by the events that its parent repeats.
    counted = (each for batch in batches if not batch.parent_id for each in batch.entries)
    transaction.on_commit(lambda: metrics.count(counted))
    traces.after_commit(batches)
    record(
        [n for batch in batches for n in events_of_batch(batch, results[batch.run["id"]].revision)]
    )
    for batch in batches:
        if batch.closes_approvals:
            pending = Approval.objects.filter(run_id=batch.run["id"], status="pending")
            pending.update(status="cancelled", needs=[], decided_at=timezone.now())
        if batch.closes_approvals or batch.approvals:
            bus.publish_on_commit(topics.approvals(batch.tenant_id))
    if any(
        run["status"] == "queued" or (run["status"] != "running" and results[run["id"]].has_queue)
        for run in runs
    ):
        bus.publish_on_commit(topics.QUEUE)
