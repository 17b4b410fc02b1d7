"""Group commit: whatever runs want written while one commit is under way goes into the next."""

import asyncio
from typing import Any, overload

from runs_app.budgets import Hold
from runs_app.store.admission import Admitted, Arrival, admit
from runs_app.store.journal import Step
from runs_app.store.locks import lock_tenants
from runs_app.store.spending import Accounts
from runs_app.store.steps import Standing, write_steps
from sessions_app import bulk
from sessions_app.background import spawn
from sessions_app.database import AWAY, Threads

MAX_BATCH = 256
GATHER_SECONDS = 0.002

Job = Arrival | Step

on_writer = Threads("writer", 1)


class Writer:
    def __init__(self) -> None:
        self._waiting: list[tuple[Job, asyncio.Future[Any]]] = []
        self._is_writing = False

    @overload
    def write(self, job: Arrival) -> asyncio.Future[Admitted]: ...
    @overload
    def write(self, job: Step) -> asyncio.Future[Standing]: ...
    def write(self, job: Job) -> asyncio.Future[Any]:
        """The job's result, once it is durable."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if not self._is_writing:
            self._is_writing = True
            spawn(self._write_waiting())
        return future

    async def _write_waiting(self) -> None:
        while batch := self._waiting[:MAX_BATCH]:
            del self._waiting[:MAX_BATCH]
            await self._write(batch)
            # The runs just served join the next batch. Under load it pays to wait for more.
            await asyncio.sleep(GATHER_SECONDS if len(batch) > 2 else 0)
        self._is_writing = False

    async def _write(self, batch: list[tuple[Job, asyncio.Future[Any]]]) -> None:
        try:
            results = await on_writer(_commit, [job for job, _ in batch])
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, AWAY):
                for one in batch:  # so that a write that fails, fails only its own run
                    await self._write([one])
                return
            results = [error] * len(batch)
        for (_, future), result in zip(batch, results, strict=True):
            if not future.done():
                is_error = isinstance(result, Exception)
                (future.set_exception if is_error else future.set_result)(result)


@bulk.together()
def _commit(jobs: list[Job]) -> list[Any]:
    holds = [_tenant_and_hold(job) for job in jobs]
    lock_tenants(*(tenant_id for tenant_id, _ in holds))
    accounts = Accounts((tenant_id, hold) for tenant_id, hold in holds if hold)
    standings = iter(write_steps([job for job in jobs if isinstance(job, Step)], accounts))
    admissions = iter(admit([job for job in jobs if isinstance(job, Arrival)], accounts))
    accounts.save()
    return [next(standings if isinstance(job, Step) else admissions) for job in jobs]


def _tenant_and_hold(job: Job) -> tuple[int, Hold | None]:
    if isinstance(job, Step):
        return job.tenant_id, job.hold
    return job.order.caller.tenant.pk, job.order.hold


writer = Writer()
