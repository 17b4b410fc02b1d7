"""Taking a run's tool calls through the gate, and running side by side those that pass."""

import asyncio
import logging
from datetime import timedelta
from typing import Any

from django.utils import timezone

from runs_app.engine.execution import Cancelled, Execution
from runs_app.engine.gate import Gate, calls_in_doubt, is_same, user_of
from runs_app.models import Approval, ToolCall
from sessions_app import jsontext
from sessions_app.database import patiently
from sessions_app.ids import new_id
from sessions_app.jsontext import Json
from skills_app.tools.base import Call, OutcomeUnknown, ToolError
from skills_app.tools.results import presentable

MAX_AT_ONCE = 32
AFTER_UNKNOWN = "The same call was made earlier in this session, and may have taken effect then."

logger = logging.getLogger(__name__)


def load_calls(ids: list[str]) -> list[ToolCall]:
    return list(ToolCall.objects.filter(pk__in=ids).select_related("approval"))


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
        passed = [(call, gate) for call in self.open if (gate := await self._judge(call))]
        starting = [(call, gate) for call, gate in passed if not gate.is_read_only(call.input)]
        if starting:
            await self._mark_started(starting)
        async with asyncio.TaskGroup() as tasks:
            for call, gate in passed:
                tasks.create_task(self._perform(call, gate))
        self._execution.stop_if_cancelled()

    # The gate

    async def _judge(self, call: ToolCall) -> Gate | None:
        """The call's gate, if the call may run now. Otherwise it is finished or left waiting."""
        if call.state == "waiting" and not self._take_decision(call):
            return None
        planned, tool = self._plan.spec_of(call.name), self._execution.catalog.tools.get(call.name)
        gate = Gate(planned, tool, self._run.tenant_id) if planned and tool else None
        if call.state == "started":
            return await self._judge_repeat(call, gate)
        if gate is None:
            refusal = f"There is no tool named {call.name}."
        elif problem := await gate.problem_with(call.input):
            refusal = f"The input is not valid. {problem}"
        elif call.state == "requested":
            return await self._judge_request(call, gate)
        elif call.target != gate.target:
            refusal = "The call did not run: the tool's address changed while it was waiting."
        else:
            return gate
        self._execution.fail_call(call, refusal)
        return None

    async def _judge_request(self, call: ToolCall, gate: Gate) -> Gate | None:
        reason = await self._why_approval(call, gate)
        if reason is None and gate.is_read_only(call.input):
            return gate
        stored = await patiently(calls_in_doubt, self._run.session_id)
        known = {each.id: each for each in (*stored, *self.all)}.values()
        states = {each.state for each in known if is_same(call, each)}
        if "waiting" in states:
            self._execution.fail_call(call, "The same call is already waiting for approval.")
        elif reason := AFTER_UNKNOWN if "unknown" in states else reason:
            self._ask_approval(call, gate, reason)
        else:
            return gate
        return None

    async def _judge_repeat(self, call: ToolCall, gate: Gate | None) -> Gate | None:
        """The call had started when its process died."""
        may_repeat = gate and gate.is_idempotent and gate.target == call.target
        if (
            gate
            and may_repeat
            and (hasattr(call, "approval") or not await self._why_approval(call, gate))
        ):
            return gate
        self._execution.lose_call(call, {"error": "Relay was restarted during the call."})
        return None

    async def _why_approval(self, call: ToolCall, gate: Gate) -> str | None:
        run = self._run
        user = await patiently(user_of, run.tenant_id, run.user_id) if gate.has_rule else {}
        return await gate.why_approval(call.input, user)

    def _ask_approval(self, call: ToolCall, gate: Gate, reason: str) -> None:
        execution, now = self._execution, timezone.now()
        call.state, call.target = "waiting", gate.target
        call.approval = Approval(
            tenant_id=self._run.tenant_id,
            run_id=self._run.id,
            name=call.name,
            input=call.input,
            reason=reason,
            reviewers=Approval.list_reviewers(gate.reviewers),
            created_at=now,
            expires_at=now + timedelta(seconds=gate.approval_ttl_s),
        )
        execution.keep_call(call)
        execution.keep_approval(call.approval)
        execution.emit(
            {
                "type": "tool_awaiting_approval",
                "tool_call_id": call.id,
                "name": call.name,
                "input": call.input,
            }
        )

    def _take_decision(self, call: ToolCall) -> bool:
        """Act on the call's approval. Returns whether it was granted."""
        execution, approval = self._execution, call.approval
        if approval.status == "pending":
            return False
        event: Any = {
            "type": "approval_decided",
            "tool_call_id": call.id,
            "decision": approval.status,
        }
        said = f" The reviewer said: {approval.comment}" if approval.comment else ""
        if approval.status != "approved":
            execution.emit(event)
            execution.fail_call(
                call, f"The call did not run: its approval was {approval.status}.{said}"
            )
            return False
        if approval.approved_input != call.input:
            event["input"] = approval.approved_input
            call.note = f"A reviewer changed the input to {jsontext.dumps(event['input'])}.{said}"
        call.state, call.input = "approved", approval.approved_input
        execution.emit(event)
        execution.keep_call(call)
        return True

    # Running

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
