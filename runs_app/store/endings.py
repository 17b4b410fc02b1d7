"""Cancelling or failing a run from outside its task. The journal decides what is written."""

from django.db import transaction
from django.db.models import QuerySet

from runs_app.budgets import Accounts
from runs_app.events import topics
from runs_app.journal import CommitResult, Journal, WriteBatch
from runs_app.models import Run
from runs_app.store.agent_calls import ChildCalls
from runs_app.store.batches import BATCH
from runs_app.store.locks import lock_tenants
from runs_app.store.write_batches import write_batches
from sessions_app.errors import RelayError
from sessions_app.lib.bus import bus


def request_cancel(run: Run) -> None:
    """Ask a running run to stop. Its task first lets calls with side effects finish."""
    Run.objects.filter(pk=run.pk).update(cancel_requested=True)
    bus.publish_on_commit(topics.CANCEL, run.pk)


@transaction.atomic
def fail(tenant_id: int, run_id: str, fencing_token: int, error: RelayError) -> None:
    """Fail a run whose task raised an error, unless it was written or taken over since then."""
    lock_tenants(tenant_id)
    if run := Run.objects.filter(pk=run_id, fencing_token=fencing_token).first():
        end(run, error)


def fail_unfinished() -> int:
    """Fail all unfinished runs after a restore, since they may have gone on after the backup."""
    # The newest come first, so that an agent's calls fail before their event would cancel them.
    unfinished = list(Run.objects.exclude(status__in=Run.FINAL).order_by("-id"))
    for run in unfinished:
        end(
            run,
            RelayError("internal", "The run was unfinished in a backup that was restored."),
            in_doubt=True,
        )
    return len(unfinished)


def end(run: Run, error: RelayError | None = None, *, in_doubt: bool = False) -> None:
    """Cancel or fail the run as it is stored. The caller holds its tenant's lock."""
    _end([run], error, in_doubt)


def end_some(runs: QuerySet[Run]) -> bool:
    """Cancel a batch of these unfinished runs at once. Returns whether there may be more."""
    batch = list(runs.defer(*Run.REQUEST).prefetch_related("calls__approval")[:BATCH])
    _end(batch)
    return len(batch) == BATCH


def cancel_children(batches: list[WriteBatch], results: list[CommitResult | Exception]) -> None:
    """Cancel the calls that agents made for the runs which these batches have just ended."""
    parent_ids = [
        batch.run["id"]
        for batch, result in zip(batches, results, strict=True)
        if batch.ends_run and batch.may_have_children and not isinstance(result, Exception)
    ]
    if parent_ids:
        children = Run.objects.filter(parent__in=parent_ids, finished_at=None)
        for running in children.filter(status="running").only("pk"):
            request_cancel(running)
        while end_some(children.exclude(status="running")):
            continue


def _end(runs: list[Run], error: RelayError | None = None, in_doubt: bool = False) -> None:
    batches, accounts = [], Accounts()
    for run in runs:
        journal = Journal(run)
        for event in ChildCalls.load(run.id).close() if run.may_have_children else ():
            journal.emit(event)
        if error:
            journal.fail(error, run.calls.all(), in_doubt=in_doubt)
        else:
            journal.finish("cancelled", run.calls.all())
        batches.append(journal.take_batch())
    cancel_children(batches, write_batches(batches, accounts))
    accounts.save()
    for run, batch in zip(runs, batches, strict=True):
        if run.is_delivered:
            bus.publish_on_commit(topics.CANCEL_EVENT, (run.tenant_id, run.agent, run.pk))
        bus.publish_on_commit(run.pk, batch.entries)
        bus.publish_on_commit(topics.CANCEL, run.pk)
