"""Judging stored calls by a proposed policy, in order, with the code that judges live ones."""

import functools
from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import msgspec

from runs_app.limits import EXACT
from runs_app.models import Need, Requirement
from runs_app.policy.backtest.history import StoredCall
from runs_app.policy.evaluation import Evaluation, Subject, apply_output_rules, evaluate
from runs_app.policy.verdicts import AFTER_UNKNOWN
from sessions_app.lib.jsontext import Json
from skills_app.tools.base import ToolError, ToolSpec
from skills_app.tools.parameters import with_value
from skills_app.tools.policy_settings import Limit, Lookup
from skills_app.tools.results import is_cut
from skills_app.tools.rules import fields_of, input_paths_of, variables_of

Outcome = Literal["allow", "confirm", "review", "deny"]

ERASED = "Their content has been erased."
NEVER_JUDGED = "They were invalid, repeated or cancelled, so no policy decided them."
INVALID = "Their input does not fit the tool's present schema."
NO_PROFILE = "The user's profile was not stored with them, because no rule read it."
NO_SESSION = "`session.tools` was not stored with them, because no rule read it."
NO_TOKEN = "Users' tokens are erased when a run ends."
NO_OUTPUT = "A rule reads their result, and that was not stored whole."


class Judgement(NamedTuple):
    was: Outcome
    would_be: Outcome
    differs: bool  # A review also differs if other people must give it.
    reason: str  # It quotes the policy, and never the call.


class _Window:
    """What one limit has counted for one owner."""

    def __init__(self) -> None:
        self._entries: deque[tuple[datetime, Decimal]] = deque()
        self._total = Decimal()

    def total_since(self, start: datetime) -> Decimal:
        while self._entries and self._entries[0][0] <= start:
            self._total = EXACT.subtract(self._total, self._entries.popleft()[1])
        return self._total

    def add(self, at: datetime, amount: Decimal) -> None:
        self._entries.append((at, amount))
        self._total = EXACT.add(self._total, amount)


class Replay:
    def __init__(self, tenant_id: int) -> None:
        self._tenant_id = tenant_id
        self._windows: dict[tuple[str, Limit, str], _Window] = defaultdict(_Window)
        self.has_exact_totals = True  # Until a call that ran cannot be counted.

    async def judge(self, call: StoredCall, spec: ToolSpec, then: ToolSpec) -> Judgement | str:
        """Or why the call cannot be judged. `then` is the tool as the call's run had it."""
        was = _outcome_of(call)
        if call.is_erased or not was:
            self.has_exact_totals &= not (spec.policy.limits and _took_effect(call))
            return ERASED if call.is_erased else NEVER_JUDGED
        asked = call.asked_input if call.status else call.input
        evaluation, gaps = await self._evaluate(call, asked, spec, then)
        since = [evaluation.at - timedelta(seconds=u.limit.window_s) for u in evaluation.countable]
        windows = self._windows_of(call, evaluation)
        evaluation.set_totals([w.total_since(at) for w, at in zip(windows, since, strict=True)])
        if evaluation.output_rules and not evaluation.denial:
            await self._judge_output(call, evaluation, gaps)
        if evaluation.problem or (gaps and not _is_denied_anyway(evaluation, gaps)):
            if _took_effect(call):
                self.has_exact_totals &= len(windows) == len(set(spec.policy.limits))
                self._count(call, evaluation)
            return INVALID if evaluation.problem else next(iter(gaps.values()))
        would_be = "deny" if evaluation.denial else _outcome_for(evaluation.requirements)
        if _would_count(call, would_be) and windows:
            if would_be == "review" and call.edited_input not in (None, asked):
                self._count(call, (await self._evaluate(call, call.edited_input, spec, then))[0])
            else:
                self._count(call, evaluation)
        differs = would_be != was or (
            was == "review" and _asked(evaluation.requirements) != _asked(call.requirements or [])
        )
        return Judgement(was, would_be, differs, _reason_of(evaluation) if differs else "")

    async def _evaluate(
        self, call: StoredCall, input: Any, spec: ToolSpec, then: ToolSpec
    ) -> tuple[Evaluation, dict[str, str]]:
        """Also returns why each variable is unknown that the policy reads and the call lacks."""
        stored, gaps = call.evaluation or {}, dict[str, str]()
        for name, value in stored.get("bound", {}).items():
            if name in then.bound_paths and isinstance(input, dict):
                input = with_value(input, then.bound_paths[name], value)
        user = stored.get("user") or ({"id": call.user_id} if call.user_id else {})
        reads, was_read = _reads(tuple(spec.expressions)), _reads(tuple(then.expressions))
        if "profile" in reads and len(user) == 1 and not (stored and "profile" in was_read):
            gaps["user"] = NO_PROFILE
        if "session" in reads and stored.get("session_tools") is None:
            gaps["session"] = NO_SESSION

        async def look_up(name: str, lookup: Lookup, input: Json) -> Any:
            """A fact is used only if the same tool was asked in the same way."""
            for old_name, old in then.policy.lookups.items():
                if old == lookup and old_name in stored.get("facts", ()):
                    return stored["facts"][old_name]
                if old == lookup and old_name in stored.get("failed_lookups", ()):
                    raise ToolError("It failed.")
            gaps["facts"] = _no_fact(name)
            raise ToolError("It was not made.")

        tools = stored.get("session_tools")
        subject = Subject(self._tenant_id, user, call.claims or {}, tools, now=call.at)
        evaluation = await evaluate([spec], input, subject, look_up)
        if evaluation.facts and evaluation.input != input:
            gaps |= _rebound_lookups(spec, input, evaluation.input)
        _carry_over(call, evaluation, spec, then, gaps)
        return evaluation, gaps

    async def _judge_output(self, call: StoredCall, evaluation: Evaluation, gaps: Json) -> None:
        if call.state != "finished" or call.was_refused or is_cut(call.output):
            gaps["output"] = NO_OUTPUT
        elif not call.is_error:
            known = len(evaluation.rules)
            await apply_output_rules(evaluation, call.output, self._tenant_id)
            if not all(each.was_evaluated for each in evaluation.rules[known:]):
                gaps["output"] = NO_OUTPUT  # What the rule reads may have been redacted.

    def _windows_of(self, call: StoredCall, evaluation: Evaluation) -> list[_Window]:
        owners = {"user": call.user_id, "session": call.session_id, "tenant": ""}
        limits = (use.limit for use in evaluation.countable)
        return [self._windows[call.name, limit, owners[limit.per]] for limit in limits]

    def _count(self, call: StoredCall, evaluation: Evaluation) -> None:
        windows = self._windows_of(call, evaluation)
        for window, use in zip(windows, evaluation.countable, strict=True):
            window.add(evaluation.at, use.amount or Decimal())


@functools.cache
def _reads(expressions: tuple[str, ...]) -> frozenset[str]:
    """The variables that they use, with `profile` for any field of the user but the id."""
    profile = {"profile" for each in expressions if fields_of(each, "user") - {"id"}}
    return frozenset(profile).union(*map(variables_of, expressions))


def _no_fact(name: str) -> str:
    return f"The lookup `{name}` was not made for them in this form, and a backtest calls no tool."


def _rebound_lookups(spec: ToolSpec, old: Json, new: Json) -> dict[str, str]:
    """A bind may have changed a parameter with which a stored fact was looked up."""
    changed = {key for key in new if new[key] != old.get(key)}
    for name, lookup in spec.policy.lookups.items():
        if any(path[0] in changed for e in lookup.input.values() for path in input_paths_of(e)):
            return {"facts": _no_fact(name)}
    return {}


def _carry_over(
    call: StoredCall, evaluation: Evaluation, spec: ToolSpec, then: ToolSpec, gaps: Json
) -> None:
    """Repeat what the run itself found, beside the policy."""
    if AFTER_UNKNOWN in (call.reason or ""):
        evaluation.approval_reason = AFTER_UNKNOWN
    evaluation.after_edit = next((e for e in call.requirements or () if "reason" in e), None)
    if token := spec.policy.user_token:
        denial = (call.evaluation or {}).get("bind_denial") or (
            call.output["error"] if call.was_refused and "error" in call.output else ""
        )
        if token != then.policy.user_token:
            gaps["user_token"] = NO_TOKEN
        elif f"user's {token} token" in denial:
            evaluation.bind_denial = denial


def _is_denied_anyway(evaluation: Evaluation, gaps: Json) -> bool:
    """Whether a rule or a limit denies the call without reading anything that is unknown."""
    if evaluation.bound and not gaps.keys().isdisjoint(("user", "session", "facts")):
        return False  # A bind may have put something unknown into the input.
    rules = [each.rule for each in evaluation.rules if each.rule.then == "deny"]
    limits = [u.limit for u in evaluation.limits if u.applies and u.limit.then == "deny"]
    expressions = [rule.when for rule in rules] + [limit.sum or "1" for limit in limits]
    return any(variables_of(each).isdisjoint(gaps) for each in expressions)


def _outcome_of(call: StoredCall) -> Outcome | None:
    """What was decided at the time, if anything."""
    if call.was_refused and isinstance(call.output, dict) and call.output.get("denied"):
        return "deny"
    if call.status:
        outcome = _outcome_for(call.requirements or [])
        return None if outcome == "allow" else outcome  # It waited for a client's result.
    return None if call.was_refused or call.state == "requested" else "allow"


def _outcome_for(requirements: Sequence[Requirement]) -> Outcome:
    needs = {each["need"] for each in requirements}
    return "review" if Need.REVIEW in needs else "confirm" if Need.CONFIRM in needs else "allow"


def _asked(requirements: Sequence[Requirement]) -> set[tuple[str, int, str]]:
    return {(each["need"], each["count"], each.get("group", "")) for each in requirements}


def _has_failed(call: StoredCall) -> bool:
    return call.state == "finished" and call.is_error and not call.was_refused


def _took_effect(call: StoredCall) -> bool:
    has_run = call.state in ("started", "finished", "unknown") and not call.was_refused
    return has_run and not _has_failed(call)


def _would_count(call: StoredCall, would_be: Outcome) -> bool:
    """People are taken to answer as they did, and to agree where they were not asked."""
    is_stopped = would_be == "deny" or (
        would_be != "allow" and call.status not in (None, "approved")
    )
    return not (is_stopped or _has_failed(call))


def _reason_of(evaluation: Evaluation) -> str:
    if not evaluation.denial:
        return evaluation.reason
    denying = msgspec.structs.replace(
        evaluation,
        approval_reason=evaluation.bind_denial,
        after_edit=None,
        rules=[each for each in evaluation.rules if each.rule.then == "deny"],
        limits=[use for use in evaluation.limits if use.limit.then == "deny"],
    )
    return denying.reason
