"""Deciding whether a tool call runs now, waits for answers, or is refused."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, Protocol

import msgspec

from runs_app.limits import LimitCheck, counter_of
from runs_app.models import CallAnswer, Requirement, Run, ToolCall
from runs_app.models.calls import CLIENT_RESULT
from runs_app.policy.evaluation import Evaluation, Subject, evaluate
from runs_app.policy.history import EarlierCalls
from runs_app.policy.outputs import WITHHELD
from runs_app.policy.requirements import is_met, open_needs, requirement_of
from runs_app.policy.tool_policy import ToolPolicy
from sessions_app.lib.jsontext import Json
from skills_app.tools.base import ToolError, ToolSpec
from skills_app.tools.policy_settings import Lookup
from skills_app.tools.results import is_cut
from skills_app.tools.rules import fields_of, variables_of

AFTER_UNKNOWN = "The same call was made earlier, and may have taken effect then."
# A lookup's tool may have lookups of its own, but those may have no more.
MAX_LOOKUP_DEPTH = 2


@dataclass(frozen=True)
class Allow:
    """The call may start, if the commit that starts it finds room in these limits."""

    policy: ToolPolicy
    evaluation: Evaluation
    limits: list[LimitCheck]


@dataclass(frozen=True)
class Refuse:
    message: str  # for the model
    is_denial: bool = False  # The policy forbids the call, which is otherwise in order.


@dataclass(frozen=True)
class Wait:
    policy: ToolPolicy
    input: Json  # as those who are asked see it
    requirements: list[Requirement]
    reason: str  # for reviewers


Verdict = Allow | Refuse | Wait


class PolicyStore(Protocol):
    """The stored data that a verdict depends on."""

    async def load_earlier_calls(self, run: Run, call: ToolCall) -> EarlierCalls:
        """What is stored about the calls that this one may repeat."""

    async def load_user(self, run: Run) -> Json:
        """The run's end user, as a tool's rules see them."""

    async def load_tools_read(self, run: Run, unread: list[str]) -> list[str]:
        """The tools of the session's finished calls, leaving out the calls with these ids."""

    async def load_totals(self, checks: list[LimitCheck]) -> list[Decimal]:
        """What each limit has counted in its window."""


class RunCalls(Protocol):
    """What a verdict needs from the run that makes the call."""

    all: list[ToolCall]  # Those in memory, which may be ahead of what is stored.
    unread: Callable[[], list[str]]  # The ids of the calls whose results the model has not read.

    def policy_of(self, name: str, *, is_lookup: bool = False) -> ToolPolicy | None: ...

    async def run_lookup(self, call: ToolCall, policy: ToolPolicy, evaluation: Evaluation) -> Any:
        """Call the tool with the evaluated input, for this call's policy. Raises ToolError."""


class Verdicts:
    def __init__(self, run: Run, store: PolicyStore) -> None:
        self._run, self._store = run, store
        # The calls for which a commit found no room in a limit. For any other call that needs no
        # answers, the totals are read only by the commit that starts it, which saves a query.
        self.over_limit: set[str] = set()

    async def evaluate(self, call: ToolCall, policy: ToolPolicy, calls: RunCalls) -> Evaluation:
        """The first half of a verdict. It may call lookups, and can run for many calls at once."""
        approval = call.loaded_approval
        input = approval.current_input if approval else call.input
        asked_at = call.evaluation and datetime.fromisoformat(call.evaluation["asked_at"])
        return await self._evaluate(call, policy.specs, input, calls, (call.name,), asked_at)

    async def verdict_on(
        self, call: ToolCall, policy: ToolPolicy, evaluation: Evaluation, calls: RunCalls
    ) -> Verdict:
        """The second half. It takes earlier verdicts into account, so calls must take turns."""
        if refusal := self._refusal(call, policy, evaluation):
            return refusal
        if policy.is_for_client:
            return Wait(policy, evaluation.shown_input, CLIENT_RESULT, "The client runs this tool.")
        repeated = await self._check_for_repeats(call, policy, evaluation, calls)
        if "waiting" in repeated and call.state == "requested":
            return Refuse("The same call is already waiting for approval.")
        if "unknown" in repeated:
            evaluation.approval_reason = AFTER_UNKNOWN
        approval = call.loaded_approval
        answers = approval.valid_answers if approval else []
        limits = self._limits(call, evaluation, answers)
        is_approved = not approval or (
            approval.status == "approved" and approval.current_input == evaluation.shown_input
        )
        may_wait = not is_approved or open_needs(evaluation.requirements, answers)
        if limits and (may_wait or call.id in self.over_limit):
            evaluation.set_totals(await self._store.load_totals(limits))
        if evaluation.denial:
            return Refuse(evaluation.denial, is_denial=True)
        if is_approved and not open_needs(evaluation.requirements, answers):
            return Allow(policy, evaluation, limits)
        return Wait(policy, evaluation.shown_input, evaluation.requirements, evaluation.reason)

    def _refusal(self, call: ToolCall, policy: ToolPolicy, evaluation: Evaluation) -> Refuse | None:
        if evaluation.problem:
            return Refuse(f"The input is not valid. {evaluation.problem}")
        if evaluation.denial:
            return Refuse(evaluation.denial, is_denial=True)
        if call.state == "requested":
            return None
        if call.state == "started" and not policy.is_idempotent:
            return Refuse("The call cannot be sent again safely.")
        if call.target != policy.target:
            return Refuse("The call did not run: the tool's address changed while it was waiting.")
        approval = call.loaded_approval
        is_edited = approval and approval.current_input != call.input
        if not is_edited and evaluation.bound != (call.evaluation or {}).get("bound", {}):
            return Refuse("The call did not run: a value that Relay fills in has changed.")
        return None

    async def _check_for_repeats(
        self, call: ToolCall, policy: ToolPolicy, evaluation: Evaluation, calls: RunCalls
    ) -> set[str]:
        """The states of the other calls with this tool and input that matter to this one.

        A write that may repeat one of a replaced turn also gets its requirement here.
        """
        is_read = policy.is_read_only(evaluation.input)
        if (is_read and not evaluation.requirements) or call.state == "started":
            return set()
        asked = call
        if call.input != evaluation.shown_input:
            asked = ToolCall(name=call.name, input=evaluation.shown_input)
        stored, was_unknown, confirmation = await self._store.load_earlier_calls(self._run, asked)
        evaluation.after_edit = None if is_read else confirmation
        others = {each.id: each for each in (*stored, *calls.all) if each.id != call.id}.values()
        states = {
            each.state for each in others if each.name == call.name and asked.input in each.inputs
        }
        return states | {"unknown"} if was_unknown else states

    def _limits(
        self, call: ToolCall, evaluation: Evaluation, answers: list[CallAnswer]
    ) -> list[LimitCheck]:
        checks = []
        for use in evaluation.countable:
            limit = use.limit
            may_pass = limit.then != "deny" and is_met(requirement_of(limit), answers)
            counter, amount = counter_of(self._run, call.name, limit), use.amount or Decimal()
            maximum = None if may_pass else use.maximum
            checks.append(LimitCheck(counter, limit.window_s, amount, maximum))
        return checks

    async def _evaluate(
        self,
        call: ToolCall,
        specs: Sequence[ToolSpec],
        input: object,
        calls: RunCalls,
        callers: tuple[str, ...],
        asked_at: datetime | None = None,
    ) -> Evaluation:
        """`callers` names the tool, after the tools whose lookups led to it."""
        subject = await self._subject(specs, calls, asked_at)
        look_up = functools.partial(self._look_up, call, calls, callers)
        evaluation = await evaluate(specs, input, subject, look_up)
        names = {spec.policy.user_token for spec in specs} - {""}
        if missing := names.difference(self._run.user_tokens or ()):
            evaluation.bind_denial = (
                f"This needs the user's {min(missing)} token, which was not sent."
            )
        return evaluation

    async def _subject(
        self, specs: Sequence[ToolSpec], calls: RunCalls, asked_at: datetime | None
    ) -> Subject:
        """It makes a query only for what the policy reads."""
        run, expressions = self._run, [each for spec in specs for each in spec.expressions]
        user, tools = {"id": run.user_id} if run.user_id else {}, None
        if user and any(fields_of(each, "user") - {"id"} for each in expressions):
            user = await self._store.load_user(run)
        if any("session" in variables_of(each) for each in expressions):
            tools = await self._store.load_tools_read(run, calls.unread())
        return Subject(run.tenant_id, user, run.claims or {}, tools, asked_at=asked_at)

    async def _look_up(
        self,
        call: ToolCall,
        calls: RunCalls,
        callers: tuple[str, ...],
        name: str,
        lookup: Lookup,
        input: Json,
    ) -> Any:
        """A lookup is subject to its own tool's policy, and fails if that denies it or asks."""
        if not (policy := calls.policy_of(lookup.tool, is_lookup=True)):
            raise ToolError(f"There is no tool named {lookup.tool}.")
        if len(callers) > MAX_LOOKUP_DEPTH:
            raise ToolError("The lookups are nested too deeply.")
        specs = [_without_lookups(spec) if spec.name in callers else spec for spec in policy.specs]
        evaluation = await self._evaluate(call, specs, input, calls, (*callers, lookup.tool))
        evaluation.limits = []  # They count the calls that the model makes.
        if problem := evaluation.problem or evaluation.denial:
            raise ToolError(problem)
        if not policy.is_read_only(evaluation.input):
            raise ToolError(f"{lookup.tool} can change data, so it cannot be a lookup.")
        if evaluation.requirements:
            raise ToolError(f"{lookup.tool} needs an answer from a person before it runs.")
        fact = await calls.run_lookup(call, policy, evaluation)
        if is_cut(fact) or fact == WITHHELD:
            raise ToolError("Its result is too long, or could not be read.")
        return fact


def _without_lookups(spec: ToolSpec) -> ToolSpec:
    """For a tool that looks itself up. Its rules about facts apply to the outer call."""
    rules = tuple(rule for rule in spec.policy.rules if "facts" not in variables_of(rule.when))
    policy = msgspec.structs.replace(spec.policy, lookups={}, rules=rules)
    return msgspec.structs.replace(spec, policy=policy)
