"""A run's tool calls: recording them, acting on their verdicts, and running them in parallel."""

import asyncio
import functools
import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from runs_app.budgets import payer_of
from runs_app.engine import tool_images, waits
from runs_app.engine.execution import Cancelled, Execution
from runs_app.models import ToolCall
from runs_app.policy.evaluation import Evaluation, all_of
from runs_app.policy.outputs import (
    TIMEOUT,
    Denied,
    kept_error,
    kept_result,
    with_headers,
    with_notices,
)
from runs_app.policy.tool_policy import ToolPolicy
from runs_app.policy.verdicts import Allow, Refuse, Verdicts, Wait
from runs_app.tracing import context as tracing
from sessions_app.lib.ids import new_id
from sessions_app.lib.jsontext import Json
from skills_app.tools.base import Call, OutcomeUnknown, ToolError
from skills_app.tools.client import ClientTool

MAX_AT_ONCE = 32
# If the verdicts take longer than this, the configuration is read again before a call starts.
SLOW_VERDICT_SECONDS = 0.05

logger = logging.getLogger(__name__)


class ToolCalls:
    def __init__(
        self, execution: Execution, calls: list[ToolCall], unread: Callable[[], list[str]] = list
    ) -> None:
        """`unread` gives the ids of the calls whose results the model has not been given yet."""
        self._execution, self._run, self._plan = execution, execution.run, execution.plan
        self.all, self.unread = calls, unread
        self._verdicts = Verdicts(execution.run, execution.store)
        self._repeats: set[str] = set()  # The calls that are sent again after a crash.

    @property
    def open(self) -> list[ToolCall]:
        """This run's calls that have no result yet."""
        return [call for call in self.all if call.run_id == self._run.id and not call.is_finished]

    def request(self, block: Json) -> ToolCall:
        """Record the call that a `tool_use` block asks for. Commit it before calling `advance`."""
        (name, input), run = self._plan.real_call(block["name"], block["input"]), self._run
        call = ToolCall(
            id=new_id("tc"),
            run_id=run.id,
            session_id=run.session_id,
            block_id=block["id"],
            name=name,
            input=input,
        )
        self.all.append(call)
        self._execution.journal.keep_call(call)
        self._execution.journal.emit(
            {"type": "tool_call", "tool_call_id": call.id, "name": name, "input": input}
        )
        return call

    async def advance(self) -> None:
        """Run every open call that may run. A call that is still open afterwards is waiting.

        A call gets its verdict only once a slot is free for it, so that the verdict is current.
        """
        unstarted, has_waited = deque(self.open), False
        running: set[asyncio.Task[None]] = set()
        try:
            while unstarted:
                if len(running) == MAX_AT_ONCE:
                    ended, running = await asyncio.wait(running, return_when="FIRST_COMPLETED")
                    await asyncio.gather(*ended)
                    has_waited = True
                free = MAX_AT_ONCE - len(running)
                for call, verdict in await self._take_next(unstarted, free, has_waited):
                    running.add(asyncio.create_task(self._perform(call, verdict)))
        finally:  # Whatever became of the others, a call that has started gets its result.
            if running:
                await asyncio.wait(running)
        for task in running:
            task.result()
        self._stop_if_cancelled_or_revoked()

    def policy_of(self, name: str, *, is_lookup: bool = False) -> ToolPolicy | None:
        """None if the tool has been deleted, or if the model called one that it was not offered."""
        if not is_lookup and (spec := self._plan.client_spec_of(name)):
            return ToolPolicy(spec, ClientTool(spec), self._run.tenant_id)
        if not is_lookup and self._plan.pair and (own := self._plan.pair.tools.get(name)):
            return ToolPolicy(own.spec, own, self._run.tenant_id)
        tool = self._execution.catalog.tools.get(name)
        planned = self._plan.spec_of(name) or (tool.spec if tool and is_lookup else None)
        tokens = self._run.user_tokens or {}
        return ToolPolicy(planned, tool, self._run.tenant_id, tokens) if planned and tool else None

    async def run_lookup(self, call: ToolCall, policy: ToolPolicy, evaluation: Evaluation) -> Any:
        id, journal = new_id("tc"), self._execution.journal
        try:
            with tracing.recording_lookup(journal, id, policy.planned.name, call.id):
                return await self._result_of(self._context_for(id, policy), policy, evaluation)
        except ToolError as error:
            raise ToolError(str(kept_error(error, policy, evaluation).get("error"))) from None

    async def wait(self, call: ToolCall, verdict: Wait) -> bool:
        """Make the call wait. Returns False if it is due for a new verdict at once."""
        return await waits.wait(self._execution, call, verdict)

    async def _take_next(
        self, unstarted: deque[ToolCall], count: int, has_waited: bool
    ) -> list[tuple[ToolCall, Allow]]:
        """Check up to `count` calls, and return those that may start at once.

        A call whose verdict went out of date in the meantime goes back, to be checked again.
        """
        self._stop_if_cancelled_or_revoked()
        execution, began = self._execution, time.monotonic()
        calls = [unstarted.popleft() for _ in range(min(count, len(unstarted)))]
        allowed = await self._check(calls, unstarted)
        execution.stop_if_cancelled()
        before = {call.id: (call.state, call.target) for call, _ in allowed}
        needs_commit = [self._start(call, verdict) for call, verdict in allowed]
        if any(needs_commit):
            await execution.commit()  # It also brings the run's catalog up to date.
        elif allowed and (has_waited or time.monotonic() - began > SLOW_VERDICT_SECONDS):
            await self._reload_catalog()
        starting, denied = [], []
        for call, verdict in allowed:
            is_counted = self._take_totals(call, verdict)
            if is_counted and (current := self._policy_if_unchanged(verdict.policy)):
                starting.append((call, replace(verdict, policy=current)))
            else:
                self._uncount(call, verdict)
                call.state, call.target = before[call.id]
                execution.journal.keep_call(call)
                if denial := verdict.evaluation.denial:
                    denied.append((call, Refuse(denial, is_denial=True)))
                else:
                    unstarted.append(call)
        for call, refusal in denied:
            await self._refuse(call, refusal)
        return starting

    async def _check(
        self, calls: list[ToolCall], unstarted: deque[ToolCall]
    ) -> list[tuple[ToolCall, Allow]]:
        """Return the calls that may run now. The others end, wait, or go back to `unstarted`."""
        journal, due, allowed = self._execution.journal, [], []
        for call in calls:
            if call.state in ("waiting", "approved") and not waits.resume(journal, call):
                continue
            if policy := self.policy_of(call.name):
                due.append((call, policy))
            else:
                await self._refuse(call, Refuse(f"There is no tool named {call.name}."))
        for (call, policy), evaluation in zip(due, await self._evaluate(due), strict=True):
            verdict = await self._verdicts.verdict_on(call, policy, evaluation, self)
            if policy.has_evaluation and not evaluation.problem:
                call.evaluation = evaluation.dump()
            if isinstance(verdict, Allow):
                allowed.append((call, verdict))
            elif isinstance(verdict, Refuse) or call.state == "started":
                await self._refuse(call, verdict)
            elif not await self.wait(call, verdict):
                unstarted.append(call)
        return allowed

    async def _evaluate(self, calls: list[tuple[ToolCall, ToolPolicy]]) -> list[Evaluation]:
        """Lookups take time, so calls that have them are evaluated concurrently."""
        if any(policy.has_lookups for _, policy in calls):
            return await all_of([self._verdicts.evaluate(*each, self) for each in calls])
        return [await self._verdicts.evaluate(*each, self) for each in calls]

    async def _refuse(self, call: ToolCall, verdict: Refuse | Wait) -> None:
        journal = self._execution.journal
        if call.state == "started" or isinstance(verdict, Wait):
            return journal.lose_call(call, {"error": "Relay was restarted during the call."})
        if call.state == "waiting":
            if call.approval.status == "pending":
                call.approval = await self._execution.store.revise_wait(call.approval, verdict)
            waits.end(journal, call)
        return journal.fail_call(call, verdict.message, is_denial=verdict.is_denial)

    def _start(self, call: ToolCall, verdict: Allow) -> bool:
        """Record that the call starts. Returns whether that must be committed before it runs.

        The commit keeps anyone from starting a call with side effects again, and counts the call
        towards its limits.
        """
        journal, policy, evaluation = self._execution.journal, verdict.policy, verdict.evaluation
        if call.state == "waiting":
            waits.end(journal, call)
        elif call.state == "started":
            self._repeats.add(call.id)
        call.input = evaluation.shown_input
        if verdict.limits:
            journal.count_call(call, verdict.limits)
        if has_effects := not policy.is_read_only(evaluation.input):
            call.state, call.target = "started", policy.target
            journal.keep_call(call)
        return has_effects or bool(verdict.limits)

    def _take_totals(self, call: ToolCall, verdict: Allow) -> bool:
        """Store the totals that the commit found. Returns whether the call's limits had room."""
        if not verdict.limits:
            return True
        result = self._execution.limit_results.pop(call.id)
        verdict.evaluation.set_totals(result.totals)
        call.evaluation = verdict.evaluation.dump()
        if not result.is_counted:
            self._verdicts.over_limit.add(call.id)
        return result.is_counted

    def _uncount(self, call: ToolCall, verdict: Allow) -> None:
        """A call that is sent again after a crash stays counted, because it may have acted."""
        if verdict.limits and call.id not in self._repeats:
            self._execution.journal.uncount_call(call, verdict.limits)

    async def _reload_catalog(self) -> None:
        self._execution.catalog = await self._execution.store.load_catalog(self._run.tenant_id)

    def _policy_if_unchanged(self, before: ToolPolicy) -> ToolPolicy | None:
        """The call's policy as it is now, if a verdict based on `before` is still valid."""
        if self._run.cancel_requested or self._is_key_revoked:
            return None
        if self._plan.pair and before.tool in self._plan.pair.tools.values():
            return before  # They belong to the plan, which never changes.
        policy = self.policy_of(before.planned.name, is_lookup=True)
        is_same = policy and (policy.tool.spec, policy.target) == (before.tool.spec, before.target)
        return policy if is_same else None

    async def _recheck(self, policy: ToolPolicy) -> None:
        await self._reload_catalog()
        if not self._policy_if_unchanged(policy):
            raise ToolError(
                "The call did not run: its tool was changed, or its run was stopped, "
                "while it waited to start."
            )

    @property
    def _is_key_revoked(self) -> bool:
        return (self._run.key_id, self._run.scope) in self._execution.catalog.revoked_keys

    def _stop_if_cancelled_or_revoked(self) -> None:
        if self._is_key_revoked:
            self._execution.cancel()
        self._execution.stop_if_cancelled()

    async def _perform(self, call: ToolCall, verdict: Allow) -> None:
        journal, policy, evaluation = self._execution.journal, verdict.policy, verdict.evaluation
        has_effects, context = call.state == "started", self._context_for(call.id, policy)
        try:
            output = await self._result_of(context, policy, evaluation, has_effects=has_effects)
        except Cancelled:
            return
        except ToolError as error:
            output = with_notices(kept_error(error, policy, evaluation), context.notices)
            if isinstance(error, OutcomeUnknown) and has_effects:
                journal.lose_call(call, output)
            else:
                if isinstance(error, Denied):
                    call.evaluation, call.was_refused = evaluation.dump(), True
                self._uncount(call, verdict)
                journal.finish_call(call, output, is_error=True)
        else:
            if context.images:
                await tool_images.keep(self._execution, call, context.images, policy, evaluation)
            output = with_headers(output, context.reply_headers, policy, evaluation)
            journal.finish_call(call, with_notices(output, context.notices))
        self._run.crashes = 0

    async def _result_of(
        self,
        context: Call,
        policy: ToolPolicy,
        evaluation: Evaluation,
        *,
        has_effects: bool = False,
    ) -> Any:
        with tracing.as_current(context.trace_headers):
            output = await self._invoke(context, policy, evaluation.input, has_effects)
        return await kept_result(output, policy, evaluation)

    def _context_for(self, id: str, policy: ToolPolicy) -> Call:
        tenant, collections = self._execution.catalog.tenant, tuple(self._plan.collections)
        recheck = functools.partial(self._recheck, policy)
        return Call(
            id,
            tenant,
            self._run.user_id,
            collections,
            recheck,
            payer_of(self._run),
            policy.user_token,
            session_id=self._run.session_id,
            trace_headers=tracing.headers_for(self._run, id),
        )

    async def _invoke(
        self, context: Call, policy: ToolPolicy, input: Json, has_effects: bool
    ) -> Any:
        try:
            async with asyncio.timeout(policy.tool.spec.policy.timeout_s):
                if has_effects:  # It must finish, so that its outcome is known.
                    return await policy.tool.run(input, context)
                async with self._execution.interruptible():
                    return await policy.tool.run(input, context)
        except TimeoutError:
            raise OutcomeUnknown(TIMEOUT) from None
        except (ToolError, Cancelled):
            raise
        except BaseException as error:  # A tool may even call `sys.exit`, or cancel itself.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            # Its message may hold anything, so only the operator's log gets it.
            logger.exception("The tool %s failed in run %s", policy.planned.name, self._run.id)
            raise OutcomeUnknown(f"The tool failed with {type(error).__name__}.") from None
