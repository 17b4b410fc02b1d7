"""One backtest from start to end. This runs in a process of its own."""

import asyncio
import functools
import time

import msgspec

from runs_app.models import Backtest, StoredPlan
from runs_app.policy.backtest import history
from runs_app.policy.backtest.jobs import Job
from runs_app.policy.backtest.replay import Replay
from runs_app.policy.backtest.tally import Tally
from skills_app.tools import checks
from skills_app.tools.base import Policy, ToolSpec
from skills_app.tools.sandbox import pool

PROGRESS_SECONDS = 0.5


def run(request: bytes) -> None:
    job = msgspec.json.decode(request, type=Job)
    checks.is_alone.set(True)
    with asyncio.Runner() as runner:  # Queries are made between the runs of its loop.
        try:
            _Worker(job, runner).run()
        finally:
            runner.run(pool.close())


class _Worker:
    def __init__(self, job: Job, runner: asyncio.Runner) -> None:
        self._job, self._runner = job, runner
        self._specs = {spec.name: spec for spec in job.specs}
        self._row = Backtest.objects.filter(pk=job.id)
        self._replay, self._tally = Replay(job.tenant_id), Tally()
        self._planned = functools.lru_cache(1024)(self._as_planned)

    def run(self) -> None:
        job = self._job
        windows = [limit.window_s for spec in job.specs for limit in spec.policy.limits]
        found = history.select(job.tenant_id, [*self._specs], job.last, max(windows, default=0))
        ids, done, reported_at = found.earlier + found.ids, 0, 0.0
        self._first_id = found.ids[0] if found.ids else ""
        with_outputs = any("output" in each for spec in job.specs for each in spec.expressions)
        for calls in history.chunks(ids, with_outputs=with_outputs):
            if time.monotonic() > reported_at + PROGRESS_SECONDS:
                if not self._row.update(done=done, total=len(ids)):
                    return  # Newer backtests have taken its place.
                reported_at = time.monotonic()
            planned = [self._planned(call.plan_id, call.name) for call in calls]
            self._runner.run(self._judge(calls, planned))
            done += len(calls)
        is_exact = found.is_complete and self._replay.has_exact_totals
        result = self._tally.result(has_exact_totals=is_exact)
        self._row.update(done=len(ids), total=len(ids), result=result)

    async def _judge(self, calls: list[history.StoredCall], planned: list[ToolSpec]) -> None:
        for call, then in zip(calls, planned, strict=True):
            found = await self._replay.judge(call, self._specs[call.name], then)
            if call.id >= self._first_id:
                self._tally.add(call, found)

    def _as_planned(self, plan_id: str | None, name: str) -> ToolSpec:
        """If the run's plan does not have the tool, nothing is assumed about its policy then."""
        content = StoredPlan.objects.filter(pk=plan_id or "").values_list("content", flat=True)
        for tool in (each for plan in content for each in plan["tools"]):
            if tool["name"] == name:
                return msgspec.convert(tool, ToolSpec)
        return msgspec.structs.replace(self._specs[name], policy=Policy())
