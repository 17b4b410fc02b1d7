"""Group commit: the jobs that arrive while one commit is under way go into the next.

One tenant cannot fail or delay another. If a commit fails, its jobs are tried one by one, and the
jobs of a tenant whose lock is held elsewhere are set aside until it is free.

`writer`, at the end, is the commit that new runs and the changes of running ones share.
"""

import asyncio
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from runs_app.budgets import Accounts, Reservation
from runs_app.journal import WriteBatch
from runs_app.store.admission import Arrival, admit
from runs_app.store.call_repeats import Departure, note_departures
from runs_app.store.endings import cancel_children
from runs_app.store.locks import held_among, lock_tenants
from runs_app.store.storage import StorageUse
from runs_app.store.write_batches import write_batches
from sessions_app.database import (
    BRIEF_LOCK_SECONDS,
    DB_UNAVAILABLE,
    DEADLINE_SECONDS,
    LockTimeout,
    Threads,
    bulk,
    on_waiting_thread,
)
from sessions_app.lib.background import spawn

J = TypeVar("J")
R = TypeVar("R")

MAX_BATCH = 256
GATHER_SECONDS = 0.002

on_writer = Threads("writer", 1, deadline=DEADLINE_SECONDS, lock_seconds=BRIEF_LOCK_SECONDS)


@dataclass(slots=True)
class _Entry:
    job: Any
    tenant_id: int
    future: asyncio.Future[Any]
    queued_at: float = field(default_factory=time.monotonic)


class GroupCommit(Generic[J, R]):
    def __init__(
        self, commit: Callable[[list[J]], Sequence[R | Exception]], tenant_of: Callable[[J], int]
    ) -> None:
        """`commit` is one transaction. It locks the jobs' tenants, and gives each a result."""
        self._commit, self._tenant_of = commit, tenant_of
        self._waiting: list[_Entry] = []
        self._set_aside: dict[int, list[_Entry]] = {}
        self._is_writing = False

    def write(self, job: J) -> asyncio.Future[R]:
        """The job's result, once it is durable."""
        entry = _Entry(job, self._tenant_of(job), asyncio.get_running_loop().create_future())
        self._enqueue(entry)
        return entry.future

    def _enqueue(self, entry: _Entry) -> None:
        self._set_aside.get(entry.tenant_id, self._waiting).append(entry)
        if self._waiting and not self._is_writing:
            self._is_writing = True
            spawn(self._write_waiting())

    async def _write_waiting(self) -> None:
        while batch := self._waiting[:MAX_BATCH]:
            del self._waiting[:MAX_BATCH]
            try:
                await self._write(batch, on_writer)
            except LockTimeout:
                await self._set_held_tenants_aside(_unanswered(batch))
            except DB_UNAVAILABLE as error:
                # The waiting jobs fail too, or each batch of them would wait for the same error.
                _fail([*batch, *self._waiting], error)
                self._waiting.clear()
            # Let the runs that were just answered add their next jobs. Under load, wait for more.
            await asyncio.sleep(GATHER_SECONDS if len(batch) > 2 else 0)
        self._is_writing = False

    async def _write(self, batch: list[_Entry], threads: Threads) -> None:
        results: Sequence[R | Exception]
        try:
            results = await threads(self._commit, [entry.job for entry in batch])
        except DB_UNAVAILABLE:
            raise
        except Exception as error:
            if len(batch) > 1:
                for entry in batch:
                    await self._write([entry], threads)
                return
            results = [error]
        for entry, result in zip(batch, results, strict=True):
            if isinstance(result, Exception):
                _fail([entry], result)
            elif not entry.future.done():
                entry.future.set_result(result)

    async def _set_held_tenants_aside(self, batch: list[_Entry]) -> None:
        held = {entry.tenant_id for entry in batch}
        if len(held) > 1:
            with suppress(Exception):  # Their own commits will report the same failure.
                held = await on_writer(held_among, list(held))
        for tenant_id in held:
            self._set_aside[tenant_id] = []
            spawn(self._write_when_free(tenant_id))
        entries, self._waiting = batch + self._waiting, []
        for entry in entries:
            self._enqueue(entry)

    async def _write_when_free(self, tenant_id: int) -> None:
        """Commit the tenant's jobs on a thread that may wait, then let it share commits again."""
        entries = self._set_aside[tenant_id]
        while batch := entries[:MAX_BATCH]:
            try:
                await self._write(batch, on_waiting_thread)
                break
            except LockTimeout as error:
                too_early = time.monotonic() - DEADLINE_SECONDS
                _fail([entry for entry in entries if entry.queued_at < too_early], error)
            except DB_UNAVAILABLE as error:
                _fail(entries, error)
            entries[:] = _unanswered(entries)
        for entry in _unanswered(self._set_aside.pop(tenant_id)):
            self._enqueue(entry)


def _unanswered(entries: list[_Entry]) -> list[_Entry]:
    return [entry for entry in entries if not entry.future.done()]


def _fail(entries: list[_Entry], error: Exception) -> None:
    for entry in _unanswered(entries):
        entry.future.set_exception(error)


Job = Arrival | WriteBatch | Departure


@bulk.together()
def _commit(jobs: list[Job]) -> list[Any]:
    reservations = [_tenant_and_reservation(job) for job in jobs]
    lock_tenants(*(tenant_id for tenant_id, _ in reservations))
    accounts = Accounts(
        (tenant_id, reservation) for tenant_id, reservation in reservations if reservation
    )
    batches = [job for job in jobs if isinstance(job, WriteBatch)]
    arrivals = [job for job in jobs if isinstance(job, Arrival)]
    storage = StorageUse([arrival.prepared for arrival in arrivals])
    results = write_batches(batches, accounts)
    cancel_children(batches, results)
    storage.add_batches(batches)
    note_departures([job for job in jobs if isinstance(job, Departure)])
    admissions = iter(admit(arrivals, accounts, storage))
    accounts.save()
    storage.save()
    by_type: dict[type, Iterator[Any]] = {
        WriteBatch: iter(results),
        Arrival: admissions,
        Departure: itertools.repeat(None),
    }
    return [next(by_type[type(job)]) for job in jobs]


def _tenant_and_reservation(job: Job) -> tuple[int, Reservation | None]:
    if isinstance(job, WriteBatch):
        return job.tenant_id, job.reservation
    if isinstance(job, Departure):
        return job.tenant_id, None
    return job.prepared.caller.tenant.pk, job.prepared.reservation


# The result of an `Arrival` is `Admitted`, and the result of a `WriteBatch` is a `CommitResult`.
writer: GroupCommit[Job, Any] = GroupCommit(_commit, lambda job: _tenant_and_reservation(job)[0])
