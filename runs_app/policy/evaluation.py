"""Evaluating a tool's policy for one input: its binds, lookups, rules and limits, in that order.

This reads no database and calls no tool by itself, so it also serves for samples and stored calls.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

import msgspec

from runs_app.limits import LimitUse
from runs_app.models import Requirement
from runs_app.policy.requirements import APPROVAL, requirement_of
from sessions_app.lib import clock
from sessions_app.lib.jsontext import Json
from skills_app.tools import checks
from skills_app.tools.base import ToolError, ToolSpec
from skills_app.tools.parameters import with_value
from skills_app.tools.policy_settings import Condition, Limit, Lookup, Rule
from skills_app.tools.rules import fields_of, variables_of

DENIED = "A rule of this tool does not allow the call."
# Neither the model nor the end user may read these, so values that are bound from them are hidden.
_PRIVATE = frozenset({"claims", "facts"})
_NOT_STORED = ("input", "shown_input", "problem", "variables", "output_rules")

# Given a lookup's name, the lookup and its input, this returns the fact or raises ToolError.
LookUp = Callable[[str, Lookup, Json], Awaitable[Any]]


@dataclass(frozen=True)
class Subject:
    """Whom a call is for, and when it is made."""

    tenant_id: int
    user: Json = field(default_factory=dict)
    claims: Json = field(default_factory=dict)
    session_tools: list[str] | None = None
    now: datetime = field(default_factory=clock.now)
    # When the call was first evaluated. Binds see this as `now`, so that their values stay fixed.
    asked_at: datetime | None = None


class AppliedRule(msgspec.Struct, frozen=True):
    rule: Rule
    was_evaluated: bool = True  # If not, it applies because it could not be evaluated.

    @property
    def reason(self) -> str:
        if not self.was_evaluated:
            return f"A rule could not be evaluated: {self.rule.when}"
        return self.rule.message or f"The call meets a rule: {self.rule.when}"


class Evaluation(msgspec.Struct, kw_only=True):
    """What a policy found for one input."""

    at: datetime
    asked_at: datetime
    user: Json = {}
    session_tools: list[str] | None = None
    bound: Json = {}
    facts: Json = {}
    failed_lookups: dict[str, str] = {}  # Why each one failed.
    approval_reason: str = ""  # From `requires_approval` or `approval_rule`.
    after_edit: Requirement | None = None  # The call may repeat a write of a replaced turn.
    bind_denial: str = ""
    rules: list[AppliedRule] = []
    limits: list[LimitUse] = []

    input: Json = {}  # As it is sent to the tool.
    shown_input: Json = {}  # The same, without the bound values that are private.
    problem: str = ""  # Why the input is not valid.
    variables: Json = {}
    output_rules: list[Rule] = []  # These are evaluated after the call.

    def dump(self) -> Json:
        """What is stored with the call."""
        names = (name for name in self.__struct_fields__ if name not in _NOT_STORED)
        stored = msgspec.to_builtins({name: getattr(self, name) for name in names})
        return stored | {"bound": self.bound, "facts": self.facts}  # Their decimals stay numbers.

    @classmethod
    def load(cls, stored: Json) -> "Evaluation":
        return msgspec.convert(stored, cls)

    @property
    def countable(self) -> list[LimitUse]:
        """The limits for which the call has a usable amount."""
        return [use for use in self.limits if use.amount is not None]

    def set_totals(self, totals: Sequence[Decimal | str]) -> None:
        """Say what each of the countable limits had counted before this call."""
        for use, total in zip(self.countable, totals, strict=True):
            use.total = Decimal(total)

    @property
    def _applied(self) -> list[tuple[Condition, str]]:
        rules: list[tuple[Condition, str]] = [(each.rule, each.reason) for each in self.rules]
        return rules + [(use.limit, use.reason) for use in self.limits if use.applies]

    @property
    def denial(self) -> str:
        """What the model is told if the call is denied. It quotes no expression and no fact."""
        rules = (each.rule.message or DENIED for each in self.rules if each.rule.then == "deny")
        limits = (use.reason for use in self.limits if use.applies and use.limit.then == "deny")
        return self.bind_denial or next(rules, "") or next(limits, "")

    @property
    def requirements(self) -> list[Requirement]:
        found = [APPROVAL] if self.approval_reason else []
        found += [self.after_edit] if self.after_edit else []
        for condition, _ in self._applied:
            if condition.then != "deny" and (each := requirement_of(condition)) not in found:
                found.append(each)
        return found

    @property
    def reason(self) -> str:
        """Why the call waits, for reviewers."""
        after_edit = self.after_edit["reason"] if self.after_edit else ""
        reasons = [self.approval_reason, after_edit, *(reason for _, reason in self._applied)]
        return "\n".join(dict.fromkeys(filter(None, reasons)))

    @property
    def outcome(self) -> Literal["invalid", "deny", "wait", "allow"]:
        if self.problem:
            return "invalid"
        return "deny" if self.denial else "wait" if self.requirements else "allow"


def given(facts: Json) -> LookUp:
    """Lookups that answer from these facts, and call no tool."""

    async def look_up(name: str, lookup: Lookup, input: Json) -> Any:
        if name not in facts:
            raise ToolError("No fact was given for it.")
        return facts[name]

    return look_up


async def evaluate(
    specs: Sequence[ToolSpec], input: object, subject: Subject, look_up: LookUp
) -> Evaluation:
    """Apply all of these versions of one tool's policy. The present version comes first."""
    return await _Evaluator(specs, subject, look_up).evaluate(input)


async def _values_of(expressions: list[str], evaluation: Evaluation, tenant_id: int) -> list[Any]:
    """None for an expression that has no value, or that reads the result of a failed lookup."""
    values = await checks.values_of(expressions, evaluation.variables, tenant_id)
    if failed := evaluation.failed_lookups:
        pairs = zip(expressions, values, strict=True)
        return [None if any(_reads(each, name) for name in failed) else v for each, v in pairs]
    return values


async def apply_output_rules(evaluation: Evaluation, output: Any, tenant_id: int) -> bool:
    """Add the rules about `output` that apply to the evaluation. Returns whether there are any."""
    rules, variables = evaluation.output_rules, evaluation.variables | {"output": output}
    with_output = msgspec.structs.replace(evaluation, variables=variables)
    found = _applied(rules, await _values_of([rule.when for rule in rules], with_output, tenant_id))
    evaluation.rules += found
    return bool(found)


def _applied(rules: Sequence[Rule], values: Sequence[Any]) -> list[AppliedRule]:
    pairs = zip(rules, values, strict=True)
    return [AppliedRule(rule, value is True) for rule, value in pairs if value is not False]


def _reads(expression: str, fact: str) -> bool:
    return not fields_of(expression, "facts").isdisjoint((fact, ""))


def _uses_facts(expression: str) -> bool:
    return "facts" in variables_of(expression)


class _Evaluator:
    def __init__(self, specs: Sequence[ToolSpec], subject: Subject, look_up: LookUp) -> None:
        self._specs, self._subject, self._look_up = specs, subject, look_up
        self._result = result = Evaluation(
            at=subject.now,
            asked_at=subject.asked_at or subject.now,
            user=subject.user,
            session_tools=subject.session_tools,
        )
        result.variables = {
            "user": subject.user,
            "claims": subject.claims,
            "facts": result.facts,
            "now": subject.now,
            "session": {"tools": subject.session_tools or []},
        }

    async def evaluate(self, input: object) -> Evaluation:
        result = self._result
        if not isinstance(input, dict):
            result.problem = "input: it must be an object"
            return result
        for spec in self._specs:
            if problem := await checks.problem_with(input, spec, self._subject.tenant_id):
                result.problem = problem
                return result
            result.input = spec.without_bound(result.input if spec is not self._specs[0] else input)
        result.shown_input = result.variables["input"] = result.input
        await self._bind(from_facts=False)
        if not result.bind_denial:
            await self._run_lookups()
            await self._bind(from_facts=True)
        if result.bound and not result.bind_denial:
            await self._check_bound_values()
        if not result.bind_denial:
            await self._apply_rules_and_limits()
        return result

    async def _values(self, expressions: list[str]) -> list[Any]:
        return await _values_of(expressions, self._result, self._subject.tenant_id)

    async def _bind(self, *, from_facts: bool) -> None:
        result = self._result
        binds = [
            (name, spec.bound_paths[name], expression)
            for spec in self._specs
            for name, expression in spec.policy.bind.items()
            if _uses_facts(expression) == from_facts
        ]
        result.variables["now"] = result.asked_at
        values = await self._values([expression for _, _, expression in binds])
        for (name, path, expression), value in zip(binds, values, strict=True):
            if value in (None, "") or result.bound.setdefault(name, value) != value:
                result.bind_denial = f"Relay fills in {name}, and has no value for it in this call."
                break
            result.input = with_value(result.input, path, value)
            if _PRIVATE.isdisjoint(variables_of(expression)):
                result.shown_input = with_value(result.shown_input, path, value)
        result.variables |= {"input": result.input, "now": result.at}

    async def _check_bound_values(self) -> None:
        """The schema's own message is not passed on, because it may quote a private value."""
        result = self._result
        for spec in self._specs:
            if not await checks.fits(result.input, spec, self._subject.tenant_id):
                names = ", ".join(result.bound)
                result.bind_denial = f"The tool does not accept what Relay fills in for {names}."

    async def _run_lookups(self) -> None:
        """They run at once, except that one whose input uses `facts` waits for those before it."""
        lookups = {n: each for spec in self._specs[::-1] for n, each in spec.policy.lookups.items()}
        later = [name for name in lookups if any(map(_uses_facts, lookups[name].input.values()))]
        first = [self._run_lookup(name, lookups[name]) for name in lookups if name not in later]
        await all_of(first)
        for name in later:
            await self._run_lookup(name, lookups[name])

    async def _run_lookup(self, name: str, lookup: Lookup) -> None:
        input = dict(zip(lookup.input, await self._values([*lookup.input.values()]), strict=True))
        try:
            if missing := [key for key, value in input.items() if value is None]:
                raise ToolError(f"There is no value for its parameter {missing[0]}.")
            self._result.facts[name] = await self._look_up(name, lookup, input)
        except ToolError as error:
            self._result.failed_lookups[name] = str(error.output["error"])

    async def _apply_rules_and_limits(self) -> None:
        result, policies = self._result, [spec.policy for spec in self._specs]
        rules = list(dict.fromkeys(rule for policy in policies for rule in policy.rules))
        limits = list(dict.fromkeys(limit for policy in policies for limit in policy.limits))
        if all(spec.is_read_only(result.input) for spec in self._specs):
            result.output_rules = [
                rule
                for rule in rules
                if rule.then == "deny" and "output" in variables_of(rule.when)
            ]
            rules = [rule for rule in rules if rule not in result.output_rules]
        expressions = [rule.when for rule in rules] + [limit.sum for limit in limits if limit.sum]
        expressions += [policy.approval_rule for policy in policies if policy.approval_rule]
        values = dict(zip(expressions, await self._values(expressions), strict=True))
        result.rules = _applied(rules, [values[rule.when] for rule in rules])
        result.limits = [self._use_of(limit, values.get(limit.sum, 1)) for limit in limits]
        reasons = (self._why_approval(spec, values) for spec in self._specs)
        result.approval_reason = next(filter(None, reasons), "")
        expressions += [rule.when for rule in result.output_rules]
        for name in result.failed_lookups:  # Even if no rule reads it, the call must not just run.
            if not any(_reads(each, name) for each in expressions):
                result.rules.append(AppliedRule(Rule(when=f"facts.{name}", then="review"), False))

    def _use_of(self, limit: Limit, amount: Any) -> LimitUse:
        has_owner = limit.per != "user" or self._subject.user.get("id")
        is_usable = has_owner and type(amount) in (int, float, Decimal) and amount >= 0
        return LimitUse(limit, Decimal(str(amount)) if is_usable else None)

    def _why_approval(self, spec: ToolSpec, values: Json) -> str:
        policy = spec.policy
        if policy.requires_approval:
            return "This tool always needs approval."
        if rule := policy.approval_rule:
            if not isinstance(values[rule], bool):
                return f"The tool's rule could not be evaluated: {rule}"
            return f"The call meets the tool's rule: {rule}" if values[rule] else ""
        if policy.requires_approval is None and not spec.is_read_only(self._result.input):
            return "This call can change data."
        return ""


async def all_of(work: Sequence[Awaitable[Any]]) -> list[Any]:
    """Await these concurrently. If one fails, its error is raised once all have ended."""
    if len(work) < 2:
        return [await each for each in work]
    results = await asyncio.gather(*work, return_exceptions=True)
    if errors := [each for each in results if isinstance(each, BaseException)]:
        raise errors[0]
    return results
