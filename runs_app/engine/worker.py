"""The worker gives each of this process's runs a task, and claims queued and abandoned runs."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from decimal import Decimal

from django.conf import settings

from runs_app.connected import driver
from runs_app.engine import call, files, turn, windows
from runs_app.engine.execution import Cancelled, Execution, draining
from runs_app.engine.lease import BEAT_SECONDS, lease
from runs_app.engine.recovery import Recovery, plan_takeovers
from runs_app.events import follow, topics
from runs_app.files.uploads import keep_tool_image, on_file_thread
from runs_app.journal import CommitResult, Fenced, TranscriptVersion, WriteBatch
from runs_app.limits import LimitCheck
from runs_app.models import Approval, Run, ToolCall
from runs_app.models.runs import load_plan
from runs_app.policy import decisions, history, reviewers, unknown_outcomes
from runs_app.policy.verdicts import Refuse, Wait
from runs_app.providers.base import Model, ProviderError
from runs_app.registry.failure_log import record_failure
from runs_app.run_requests import PreparedRun
from runs_app.store import endings, limits, queue, revoked_keys, user_limits
from runs_app.store.batches import until_done
from runs_app.store.files import forget_unattached
from runs_app.store.queue import Candidates, Takeover
from runs_app.store.writer import GroupCommit, writer
from sessions_app.database import (
    DEADLINE_SECONDS,
    Threads,
    in_thread,
    retry_db,
    retry_while_unavailable,
)
from sessions_app.errors import internal
from sessions_app.lib import logs
from sessions_app.lib.background import logging_failure, repeat, spawn
from sessions_app.lib.bus import PROCESS, bus
from sessions_app.lib.jsontext import Json
from sessions_app.parts import Part
from sessions_app.tenants import KEY_REVOKED
from skills_app.catalog import Catalog, catalog_of, present_catalog
from skills_app.plans import Plan

# A driver takes a run to its end or its pause, and commits that.
DRIVERS: dict[str, Callable[[Execution], Awaitable[None]]] = {
    "turn": turn.drive,
    "connected": driver.drive,
    Run.CALL: call.drive,
}

REVOKED_KEYS_POLL_SECONDS = 30

logger = logging.getLogger(__name__)
_on_queue_thread = Threads("queue", 1, deadline=DEADLINE_SECONDS)
_claims = GroupCommit(queue.claim_queued, lambda candidates: candidates.tenant.pk)
_takeovers = GroupCommit(queue.take_over, lambda takeover: takeover.tenant_id)


class DatabaseStore:
    """The `Store` of real runs. While the database is unavailable, it waits and tries again."""

    async def commit(self, batch: WriteBatch) -> CommitResult:
        result: CommitResult = await retry_while_unavailable(writer.write, batch)
        if batch.approvals:  # Their tools may have changed since the calls were checked.
            spawn(retry_db(reviewers.refresh, batch.tenant_id, batch.run["id"]))
        return result

    async def load_catalog(self, tenant_id: int, revision: int | None = None) -> Catalog:
        if revision is None:
            return await retry_db(present_catalog, tenant_id)
        return await retry_db(catalog_of, tenant_id, revision)

    async def load_window(self, session_id: str, *, last_only: bool) -> windows.Window:
        return await retry_db(windows.load_last if last_only else windows.load_window, session_id)

    async def load_file(self, file_id: str, form: str) -> files.Pieces:
        return await retry_while_unavailable(on_file_thread, files.load_pieces, file_id, form)

    async def keep_image(self, execution: Execution, name: str, data: bytes) -> Part:
        tenant, run = execution.catalog.tenant, execution.run
        return (await retry_while_unavailable(keep_tool_image, tenant, run, name, data)).part

    async def load_calls(self, ids: list[str]) -> list[ToolCall]:
        return await retry_db(list, ToolCall.objects.filter(pk__in=ids).with_answers())

    async def revise_wait(self, approval: Approval, verdict: Wait | Refuse) -> Approval:
        return await retry_db(decisions.revise, approval, verdict)

    async def load_earlier_calls(self, run: Run, call: ToolCall) -> history.EarlierCalls:
        return await retry_db(history.earlier_calls, run, call)

    async def load_user(self, run: Run) -> Json:
        return await retry_db(history.user_of, run)

    async def load_tools_read(self, run: Run, unread: list[str]) -> list[str]:
        return await retry_db(history.tools_read, run, unread)

    async def load_totals(self, checks: list[LimitCheck]) -> list[Decimal]:
        return await retry_db(limits.load_totals, checks)

    async def record_failure(self, model: Model, error: ProviderError, run_id: str) -> None:
        await record_failure(model, error, run_id)


_database = DatabaseStore()


class Worker:
    def __init__(self) -> None:
        self.executions: dict[str, Execution] = {}
        self._has_work = asyncio.Event()
        self._listening = ExitStack()
        self._recovery = Recovery()
        self._claiming_for: set[int] = set()  # The tenants whose runs are being claimed.
        self._taking_over: dict[str, Takeover] = {}
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        await lease.start()
        self._listening.enter_context(bus.listening(topics.QUEUE, lambda _: self._has_work.set()))
        for topic, act in (
            (topics.CANCEL, Execution.cancel),
            (topics.CHECKPOINT, Execution.store_text_now),
        ):
            self._listening.enter_context(bus.listening(topic, self._if_running_here(act)))
        self._tasks = [
            spawn(repeat(self._catch_up, every=min(BEAT_SECONDS, 1))),
            spawn(repeat(self._claim, every=0)),
            spawn(repeat(lambda: until_done(decisions.expire_overdue), every=1)),
            spawn(repeat(_cancel_runs_of_revoked_keys, every=0.1)),
            spawn(repeat(lambda: in_thread(reviewers.refresh_all), every=300)),
            spawn(repeat(lambda: in_thread(unknown_outcomes.forget_expired), every=3600)),
            spawn(repeat(lambda: in_thread(user_limits.forget_old), every=3600)),
            spawn(repeat(lambda: until_done(limits.forget_expired), every=600)),
            spawn(repeat(windows.forget_old, every=10)),
            spawn(repeat(files.forget_old, every=10)),
            spawn(repeat(lambda: until_done(forget_unattached), every=600)),
            spawn(repeat(follow.poll, every=0.5)),
        ]

    async def drain(self) -> None:
        """Take no more runs, and finish the current ones. Those that are left go to others."""
        draining.set()
        deadline = time.monotonic() + settings.RELAY_DRAIN_SECONDS
        while True:
            await asyncio.sleep(0.05)
            follow.stop_following(but=self.executions)
            if not self.executions or time.monotonic() > deadline:
                break
        for task in self._tasks:
            task.cancel()
        handing_back = [_hand_back(execution) for execution in self.executions.values()]
        follow.stop_following(but=())
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*handing_back, return_exceptions=True), 1)
        await lease.give_up()

    def launch(
        self,
        run: Run,
        prepared: PreparedRun | None = None,
        transcript_version: TranscriptVersion | None = None,
    ) -> None:
        if stale := self.executions.get(run.id):
            stale.cancel()  # The old task's next commit will be refused.
        self.executions[run.id] = execution = Execution(run, _database, transcript_version)
        spawn(self._execute(execution, prepared))

    async def _execute(self, execution: Execution, prepared: PreparedRun | None) -> None:
        run = execution.run
        try:
            await _load_configuration(execution, prepared)
            logs.begin(run_id=run.id, tenant=execution.catalog.tenant.slug)
            if (run.key_id, run.scope) in execution.catalog.revoked_keys:
                execution.cancel()
            if run.parent_id and run.agent not in execution.catalog.agents:
                execution.cancel()  # The agent was deleted while its call waited.
            if run.crashes:
                execution.journal.recover()
            await DRIVERS[run.kind](execution)
            if run.error:
                logger.warning("The run failed with %s", run.error["code"])
        except (Fenced, Cancelled):
            logger.debug("Run %s is no longer held by this process", run.id)
        except Exception:
            logger.exception("Run %s failed", run.id)
            execution.release()
            await retry_db(endings.fail, run.tenant_id, run.id, execution.stored_token, internal())
        finally:
            execution.release()
            if self.executions.get(run.id) is execution:
                del self.executions[run.id]

    def _if_running_here(self, act: Callable[[Execution], None]) -> Callable[[str], None]:
        return lambda run_id: act(self.executions[run_id]) if run_id in self.executions else None

    async def _claim(self) -> None:
        await self._has_work.wait()
        self._has_work.clear()
        if not draining.is_set():
            for candidates in await _on_queue_thread(queue.find_candidates, {*self._claiming_for}):
                self._claiming_for.add(candidates.tenant.pk)
                spawn(self._claim_among(candidates))

    async def _claim_among(self, candidates: Candidates) -> None:
        """This runs in a task of its own, because it may have to wait for its tenant's lock."""
        with logging_failure("Claiming queued runs", tenant_id=candidates.tenant.pk):
            for run in await _claims.write(candidates):
                self.launch(run)
            self._has_work.set()
        self._claiming_for.remove(candidates.tenant.pk)

    async def _catch_up(self) -> None:
        """Act on any hints that the bus lost, and take over runs that no process is working on."""
        self._has_work.set()
        running = await in_thread(queue.running_runs)
        for each in running:
            if each.cancel_requested and each.id in self.executions:
                self.executions[each.id].cancel()
        abandoned = await self._recovery.abandoned(running, self.executions)
        abandoned = [each for each in abandoned if each.id not in self._taking_over]
        if abandoned and not draining.is_set():
            held = [execution.run.crashes for execution in self.executions.values()]
            held += [each.crashes for each in self._taking_over.values() if each.starts]
            for takeover in plan_takeovers(abandoned, running, held, PROCESS):
                self._taking_over[takeover.run_id] = takeover
                spawn(self._take_over(takeover))

    async def _take_over(self, takeover: Takeover) -> None:
        with logging_failure("Taking over a run", run_id=takeover.run_id):
            if run := await _takeovers.write(takeover):
                self.launch(run)
        del self._taking_over[takeover.run_id]


def _hand_back(execution: Execution) -> asyncio.Future[Run | None]:
    """Leave the run to another process, without counting that as a crash."""
    execution.release()
    run = execution.run
    return _takeovers.write(Takeover(run.id, run.tenant_id, PROCESS, run.crashes, starts=False))


async def _cancel_runs_of_revoked_keys() -> None:
    """Cancel them, then wait for the next revocation. The time limit makes up for a lost hint."""
    revoked = asyncio.Event()
    with bus.listening(KEY_REVOKED, lambda _: revoked.set()), suppress(TimeoutError):
        await until_done(revoked_keys.cancel_some_runs)
        await asyncio.wait_for(revoked.wait(), REVOKED_KEYS_POLL_SECONDS)


async def _load_configuration(execution: Execution, prepared: PreparedRun | None) -> None:
    """Set the catalog and the plan. They are loaded if the run was queued or taken over."""
    run = execution.run
    execution.catalog, plan = (
        (prepared.catalog, prepared.plan) if prepared else await retry_db(_catalog_and_plan, run)
    )
    if plan:
        execution.plan = plan


def _catalog_and_plan(run: Run) -> tuple[Catalog, Plan | None]:
    catalog = catalog_of(run.tenant_id, run.tenant.revision)
    return catalog, load_plan(run.plan_id) if run.plan_id else None


worker = Worker()
