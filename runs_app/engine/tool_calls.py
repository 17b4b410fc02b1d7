"""A run's tool calls: noting them, and running side by side those that the judge lets pass."""

import asyncio
import logging
from typing import Any

from runs_app.engine.execution import Cancelled, Execution
from runs_app.engine.gate import Gate
from runs_app.engine.judge import Judge
from runs_app.models import ToolCall
from sessions_app import jsontext
from sessions_app.ids import new_id
from sessions_app.jsontext import Json
from skills_app.tools.base import Call, OutcomeUnknown, ToolError
from skills_app.tools.results import presentable

MAX_AT_ONCE = 32

logger = logging.getLogger(__name__)


class ToolCalls:
    def __init__(self, execution: Execution, calls: list[ToolCall]) -> None:
        self._execution, self._run, self._plan = execution, execution.run, execution.plan
        self.all = calls
        self._slots = asyncio.Semaphore(MAX_AT_ONCE)

    @property
    def open(self) -> list[ToolCall]:
        """This run's calls that have no result yet."""
        return [call for call in self.all if call.run_id == self._run.id and not call.is_finished]

    def request(self, block: Json) -> ToolCall:
        """Note the call that a `tool_use` block asks for. It must be committed before `advance`."""
        name, input, run = block["name"], block["input"], self._run
        if (offer := self._plan.offers.get(name)) and isinstance(input, dict):
            name, input = offer.spec.name, offer.real_input(input)
        call = ToolCall(
            id=new_id("tc"),
            run_id=run.id,
            session_id=run.session_id,
            block_id=block["id"],
            name=name,
            input=input,
        )
        self.all.append(call)
        self._execution.keep_call(call)
        self._execution.emit(
            {"type": "tool_call", "tool_call_id": call.id, "name": name, "input": input}
        )
        return call

    async def advance(self) -> None:
        """Go as far as possible. A call that is still open afterwards is waiting for a decision."""
        judge = Judge(self._execution, self.all)
        passed = [(call, gate) for call in self.open if (gate := await judge.verdict_on(call))]
        starting = [(call, gate) for call, gate in passed if not gate.is_read_only(call.input)]
        if starting:
            await self._mark_started(starting)
        async with asyncio.TaskGroup() as tasks:
            for call, gate in passed:
                tasks.create_task(self._perform(call, gate))
        self._execution.stop_if_cancelled()

    async def _mark_started(self, starting: list[tuple[ToolCall, Gate]]) -> None:
        """Commit that the calls begin, so that nobody will begin them again."""
        self._execution.stop_if_cancelled()
        before = [call.state for call, _ in starting]
        for call, gate in starting:
            call.state, call.target = "started", gate.target
            self._execution.keep_call(call)
        await self._execution.commit()
        if self._run.cancel_requested:
            for (call, _), state in zip(starting, before, strict=True):
                call.state = state
            raise Cancelled

    async def _perform(self, call: ToolCall, gate: Gate) -> None:
        execution, secrets = self._execution, gate.tool.secrets
        try:
            output = await self._invoke(call, gate)
        except Cancelled:
            return
        except ToolError as error:
            output = presentable(jsontext.clean(error.output), secrets)
            if isinstance(error, OutcomeUnknown) and call.state == "started":
                execution.lose_call(call, output)
            else:
                execution.finish_call(call, output, is_error=True)
        else:
            execution.finish_call(call, presentable(output, secrets))
        self._run.crashes = 0

    async def _invoke(self, call: ToolCall, gate: Gate) -> Any:
        tenant, collections = self._execution.catalog.tenant, tuple(self._plan.collections)
        context = Call(call.id, tenant, self._run.user_id, collections)
        had_to_wait = self._slots.locked()
        try:
            async with self._slots, asyncio.timeout(gate.tool.spec.policy.timeout_s):
                if self._run.cancel_requested and had_to_wait:
                    raise ToolError("The run was cancelled before the call could run.")
                if call.state == "started":  # it must finish, so that its outcome is known
                    return await gate.tool.run(call.input, context)
                async with self._execution.interruptible():
                    return await gate.tool.run(call.input, context)
        except TimeoutError:
            raise OutcomeUnknown("timeout") from None
        except (ToolError, Cancelled):
            raise
        except Exception as error:
            # Its message may hold anything, so only the operator's log gets it.
            logger.exception("The tool %s failed in run %s", call.name, self._run.id)
            raise OutcomeUnknown(f"The tool failed with {type(error).__name__}.") from None
