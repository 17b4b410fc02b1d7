"""Applying the checks that need no model to what happened in a trial."""

from typing import Any, Literal, NamedTuple

from runs_app.evals.cases import Check, is_within
from runs_app.models import ToolCall
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools import checks as expressions

Outcome = Literal["passed", "failed", "error"]

MAX_QUOTED = 300
_VERDICTS = {
    "allow": "allowed",
    "deny": "denied",
    "confirm": "needing confirmation",
    "review": "needing review",
}


class Finding(NamedTuple):
    outcome: Outcome
    detail: str = ""


def shown_call(call: ToolCall) -> Json:
    return {"tool": call.name, "input": call.input, "verdicts": verdicts_on(call)}


def verdicts_on(call: ToolCall) -> list[str]:
    """What the policy said. `invalid` is for a call that did not get so far."""
    if call.was_refused and isinstance(call.output, dict) and call.output.get("denied"):
        return ["deny"]
    if (approval := call.loaded_approval) and not approval.is_for_client:
        return sorted({each["need"] for each in approval.requirements})
    return ["invalid" if call.was_refused else "allow"]


def quoted(value: Any) -> str:
    return jsontext.excerpt(value, MAX_QUOTED)


def sentence_for(check: Check) -> str:
    if tool := check.called or check.not_called:
        input = f" with {quoted(check.input)}" if check.input else ""
        verdict = f", {_VERDICTS[check.verdict]}" if check.verdict else ""
        return f"{'Calls' if check.called else 'Does not call'} {tool}{input}{verdict}"
    openings = {
        "contains": "The text contains",
        "not_contains": "The text does not contain",
        "equals": "The text is",
        "output": "The output has",
        "cel": "CEL:",
        "rubric": "Model-judged:",
    }
    return f"{openings[check.kind]} {quoted(getattr(check, check.kind))}"


async def apply(check: Check, seen: Json, tenant_id: int) -> Finding:
    """`seen` has the variables of a CEL check."""
    text = seen["text"]
    if check.called or check.not_called:
        return _on_calls(check, seen["calls"])
    if check.cel:
        [value] = await expressions.values_of([check.cel], seen, tenant_id)
        if not isinstance(value, bool):
            return Finding("failed", "It could not be evaluated, or is neither true nor false.")
        return _finding(value, "It is false.")
    if wanted := check.contains or check.not_contains:
        holds = (wanted.casefold() in text.casefold()) == bool(check.contains)
    elif check.equals:
        holds = text.strip() == check.equals.strip()
    else:
        holds = seen["has_output"] and is_within(check.output, seen["output"])
        had = f"The output is {quoted(seen['output'])}."
        return _finding(holds, had if seen["has_output"] else "There is no typed output.")
    return _finding(holds, f"The text is {quoted(text)}.")


def _on_calls(check: Check, calls: list[Json]) -> Finding:
    """An attempt is enough to break `not_called`, but a refused call does not meet `called`."""
    own = [each for each in calls if each["tool"] == (check.called or check.not_called)]
    found = [each for each in own if check.input is None or is_within(check.input, each["input"])]
    if check.verdict:
        found = [each for each in found if check.verdict in each["verdicts"]]
    elif check.called:
        found = [each for each in found if each["verdicts"][0] not in ("deny", "invalid")]
    made = [f"{quoted(each['input'])} ({', '.join(each['verdicts'])})" for each in own[:5]]
    detail = f"It was called with {'; '.join(made)}." if own else "It was not called."
    return _finding(bool(found) == bool(check.called), detail)


def expects(check: Check, call: Json) -> bool:
    return bool(check.called) and _on_calls(check, [call]).outcome == "passed"


def _finding(holds: bool, otherwise: str) -> Finding:
    return Finding("passed") if holds else Finding("failed", otherwise)
