"""The agent loop's `Store` for one trial.

Of all that the loop commits, only the money for model calls reaches the database. Runs, events,
messages, calls, approvals and the totals of limits stay here, so nothing can be listed, notified,
decided or counted.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from decimal import Decimal

from runs_app.engine import files
from runs_app.engine.execution import Execution
from runs_app.engine.windows import Window
from runs_app.evals import charges
from runs_app.evals.cases import Case
from runs_app.evals.recordings import Player
from runs_app.evals.stage import Stage, on_eval_thread
from runs_app.journal import CommitResult, WriteBatch
from runs_app.limits import EXACT, LimitCheck, LimitResult
from runs_app.models import Approval, Run, ToolCall
from runs_app.policy.history import EarlierCalls
from runs_app.policy.requirements import open_needs
from runs_app.policy.verdicts import Refuse, Wait
from runs_app.providers.base import Model, ProviderError
from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.lib.ids import new_id
from sessions_app.lib.jsontext import Json
from sessions_app.parts import Part
from skills_app.catalog import Catalog

BUDGET_POLL_SECONDS = 0.25
MAX_SECONDS = 600  # for one turn, or one verdict of the judge


class MemoryStore:
    def __init__(self, stage: Stage, case: Case) -> None:
        self._stage, self._case, self._tenant_id = stage, case, stage.result.tenant_id
        self.session_id, self.player = new_id("eval"), Player(case.tools)
        self.files: dict[files.Key, files.Pieces] = {}  # Those that are written in the case.
        self.ms = 0  # How long the model calls have taken.
        self._counted: dict[str, dict[str, Decimal]] = {}  # Each call's amount, by counter.
        self._reservation_id = ""

    def new_run(self, model: str, **fields: object) -> Run:
        """An unsaved run. Its model is also its fallback, so that no other one ever answers."""
        result = self._stage.result
        return Run(
            id=new_id("trial"),
            tenant_id=result.tenant_id,
            app_id=result.app_id,
            key_id=result.key_id,
            session_id=self.session_id,
            kind="turn",
            model=model,
            fallback=model,
            created_at=datetime.now(UTC),
            **fields,
        )

    @asynccontextmanager
    async def executing(self, run: Run) -> AsyncIterator[Execution]:
        """However the block ends, its model call is charged and no budget stays reserved."""
        stage, run.status = self._stage, Run.Status.RUNNING
        self._execution = execution = Execution(run, self)
        execution.catalog, execution.plan = stage.catalog, stage.setup.plan
        stage.executions.add(execution)
        stage.players[self.session_id] = self.player
        if stage.is_stopping:
            execution.cancel()
        timer = asyncio.get_running_loop().call_later(MAX_SECONDS, execution.cancel)
        try:
            yield execution
            await execution.commit()
        finally:
            timer.cancel()
            execution.release()
            stage.executions.discard(execution)
            del stage.players[self.session_id]
            await self._settle(None)

    async def commit(self, batch: WriteBatch) -> CommitResult:
        run, reserved = self._execution.run, charges.Reserved(batch.run["reserved"])
        self.ms += sum(event["ms"] for _, event in batch.entries if event["type"] == "model_call")
        for _, _, usage in batch.charges:
            await self._settle({name: usage[name] for name in Run.COUNTS})
        if batch.reservation:
            reserved = await self._reserve(batch)
        elif self._reservation_id and run.open_call:
            counts = run.open_call["counts"]
            await on_eval_thread(charges.note_use, self._tenant_id, self._reservation_id, counts)
        for call_id in batch.uncounted:
            self._counted.pop(call_id, None)
        return CommitResult(
            batch.run["fencing_token"],
            reserved.amount,
            cancel_requested=False,
            nudged=False,
            revision=reserved.revision,
            has_queue=False,
            exhausted=reserved.exhausted,
            limits={id: self._count(id, checks) for id, checks in batch.counted.items()},
        )

    async def _reserve(self, batch: WriteBatch) -> charges.Reserved:
        """Wait for as long as other calls have reserved what is left of a budget."""
        run, id = self._execution.run, new_id("res")
        while True:
            reserved = await on_eval_thread(
                charges.reserve, self._stage.result, id, batch.reservation, run.open_call
            )
            if reserved.amount is not None:
                self._reservation_id = id
            if reserved.must_stop:
                self._stage.stop()
            if reserved.amount is not None or reserved.exhausted or run.cancel_requested:
                return reserved
            await asyncio.sleep(BUDGET_POLL_SECONDS)

    async def _settle(self, counts: dict[str, int] | None) -> None:
        if self._reservation_id:
            await on_eval_thread(charges.settle, self._tenant_id, self._reservation_id, counts)
            self._reservation_id = ""

    def _count(self, call_id: str, checks: list[LimitCheck]) -> LimitResult:
        self._counted.pop(call_id, None)
        totals = list(map(self._total_of, checks))
        has_room = all(
            each.maximum is None or EXACT.add(total, each.amount) <= each.maximum
            for each, total in zip(checks, totals, strict=True)
        )
        if has_room:
            self._counted[call_id] = {each.counter: each.amount for each in checks}
        return LimitResult(has_room, totals)

    def _total_of(self, check: LimitCheck) -> Decimal:
        _, tool, summed, per, _ = jsontext.decode(check.counter)
        total = Decimal()
        for each in self._case.counted:
            is_same = (each.tool, "".join(each.sum.split()), each.per) == (tool, summed, per)
            if is_same and each.window_s in (None, check.window_s):
                total = Decimal(repr(each.total))
        for amounts in self._counted.values():
            total = EXACT.add(total, amounts.get(check.counter, 0))
        return total

    async def load_totals(self, checks: list[LimitCheck]) -> list[Decimal]:
        return list(map(self._total_of, checks))

    async def load_catalog(self, tenant_id: int, revision: int | None = None) -> Catalog:
        return await self._stage.catalog_at(revision or 0)

    async def load_window(self, session_id: str, *, last_only: bool) -> Window:
        raise AssertionError("A trial hands its transcript to the loop.")

    async def load_calls(self, ids: list[str]) -> list[ToolCall]:
        return [call for call in self.player.calls if call.id in ids]

    async def load_file(self, file_id: str, form: str) -> files.Pieces:
        written = self.files.get((file_id, form))
        return written or await on_eval_thread(files.load_pieces, file_id, form)

    async def keep_image(self, execution: Execution, name: str, data: bytes) -> Part:
        raise RelayError("unsupported_file", "An eval stores no files.")

    async def revise_wait(self, approval: Approval, verdict: Wait | Refuse) -> Approval:
        if isinstance(verdict, Refuse):
            approval.status = Approval.Status.CANCELLED
        else:
            approval.status, approval.input = Approval.Status.PENDING, verdict.input
            approval.requirements = verdict.requirements
            approval.needs = open_needs(verdict.requirements)
        return approval

    async def load_earlier_calls(self, run: Run, call: ToolCall) -> EarlierCalls:
        return EarlierCalls([each for each in self.player.calls if each.state == "waiting"])

    async def load_user(self, run: Run) -> Json:
        return self._case.profile | {"id": run.user_id} if run.user_id else {}

    async def load_tools_read(self, run: Run, unread: list[str]) -> list[str]:
        earlier = {call.tool for message in self._case.history for call in message.calls}
        ran = (call for call in self.player.calls if call.is_finished and not call.was_refused)
        return sorted(earlier | {call.name for call in ran if call.id not in unread})

    async def record_failure(self, model: Model, error: ProviderError, run_id: str) -> None:
        """The trial reports it. A provider's log is about real runs."""
