"""A policy in plain sentences."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from django.template.defaultfilters import capfirst, pluralize

from skills_app.tools.base import Policy
from skills_app.tools.policy_check.syntax import Node, parse, path_of
from skills_app.tools.policy_settings import Condition, Limit, Lookup, Rule, duration_of

OPERATORS = {
    "==": "is",
    "!=": "is not",
    ">": "is more than",
    ">=": "is at least",
    "<": "is less than",
    "<=": "is at most",
    "in": "is one of",
}
TONES = {"deny": "bad", "confirm": "info", "review": "warn"}

_JOINING = {"&&": "and", "||": "or"}
_METHODS = {"startsWith": "starts with", "endsWith": "ends with", "contains": "contains"}
_OWNERS = {"input": "the", "user": "the user's", "claims": "the claim", "output": "the result's"}
_PER = {"user": "for each user", "session": "for each session", "tenant": "for all users together"}


class Sentence(NamedTuple):
    icon: str  # the name of a Material Symbol
    text: str
    tone: str = ""


def sentences_of(policy: Policy, effects: Collection[str]) -> Iterator[Sentence]:
    """`effects` are those of the tools that the policy governs."""
    if name := policy.user_token:
        yield Sentence("key", f"It sends the user's own token “{name}”, and is denied without it.")
    for name, value in policy.bind.items():
        yield Sentence(
            "lock", f"Relay sets {name} to {in_words(value)}. The model cannot change it."
        )
    for name, lookup in policy.lookups.items():
        yield Sentence("search", _lookup(name, lookup))
    yield from map(sentence_of, policy.rules)
    yield from map(sentence_of, policy.limits)
    yield from _approval(policy, effects)
    if policy.redact:
        yield Sentence("visibility_off", f"Results are stripped of {', '.join(policy.redact)}.")


def sentence_of(condition: Rule | Limit) -> Sentence:
    if isinstance(condition, Rule):
        text = f"When {in_words(condition.when)}, {_consequence(condition)}"
    else:
        calls = f"There may be {condition.max:,} call{pluralize(condition.max)}"
        total = (
            condition.sum and f"{capfirst(in_words(condition.sum))} may add up to {condition.max:,}"
        )
        period = duration_of(condition.window_s).removeprefix("1 ")
        text = f"{total or calls} {_PER[condition.per]} in any {period}. "
        text += f"Beyond that, {_consequence(condition)}"
    icon = {"deny": "block", "confirm": "how_to_reg", "review": "group"}[condition.then]
    return Sentence(icon, text, TONES[condition.then])


def who_answers(need: str, count: int = 1, group: str = "") -> str:
    if need == "confirm":
        return "the user must confirm"
    if need == "result":
        return "the client must send the result"
    reviewers = "a reviewer" if count == 1 else f"{count} different reviewers"
    return f"{reviewers}{f' from {group}' if group else ''} must approve"


def in_words(expression: str) -> str:
    """The common kinds of expression in words. Any other is quoted as it is written."""
    try:
        return _words(parse(expression))
    except (ValueError, RecursionError):
        return expression


def _consequence(condition: Condition) -> str:
    message = f": “{condition.message}”" if condition.message else "."
    if condition.then == "deny":
        return f"the call is denied{message}"
    return who_answers(condition.then, condition.approvals, condition.group) + message


def _lookup(name: str, lookup: Lookup) -> str:
    values = " and ".join(f"{in_words(value)} as {key}" for key, value in lookup.input.items())
    return f"Relay first gets the {name} from {lookup.tool}{f', with {values}' if values else ''}."


def _approval(policy: Policy, effects: Collection[str]) -> Iterator[Sentence]:
    other = "other " if policy.rules or policy.limits or policy.approval_rule else ""
    if policy.requires_approval:
        yield Sentence(
            "group", "Every call that is not denied needs a reviewer's approval.", "warn"
        )
        return
    if policy.approval_rule:
        yield sentence_of(Rule(when=policy.approval_rule, then="review"))
    elif policy.requires_approval is None and set(effects) != {"none"}:
        which = "is not denied" if set(effects) == {"some"} else "can change data"
        yield Sentence("group", f"Every call that {which} needs a reviewer's approval.", "warn")
        return
    yield Sentence("check_circle", f"Every {other}call runs at once.", "good")


def _words(node: Node) -> str:
    if path := path_of(node):
        return _path(*path) or node.source
    parts = node.parts
    match node.kind, node.value:
        case "text", quoted:
            return f"“{quoted[1:-1]}”"
        case "list", _:
            return ", ".join(map(_words, parts)) or "nothing"
        case "binary", "in" if parts[1].source == "session.tools":
            return f"the model has read a result of {_words(parts[0])}"
        case "binary", operator if operator in OPERATORS:
            return f"{_inner(parts[0], node)} {OPERATORS[operator]} {_inner(parts[1], node)}"
        case "binary", operator:
            word = _JOINING.get(operator, operator)
            return f"{_inner(parts[0], node)} {word} {_inner(parts[1], node)}"
        case "unary", "!":
            return f"it is not so that {_inner(parts[0], node)}"
        case "call", "has" if parts:
            return f"{_words(parts[0])} is there"
        case (("call" | "method"), "size") if parts:
            return f"the length of {_inner(parts[0], node)}"
        case "method", name if name in _METHODS and parts[1:]:
            return f"{_inner(parts[0], node)} {_METHODS[name]} {_inner(parts[1], node)}"
    return node.source


def _inner(part: Node, whole: Node) -> str:
    """A part in words, with brackets wherever a reader could group it wrongly."""
    is_grouped = part.kind == "binary" and part.is_bracketed
    is_mixed = whole.value in _JOINING and part.value in ("!", *_JOINING.keys() - {whole.value})
    return f"({_words(part)})" if is_grouped or is_mixed else _words(part)


def _path(variable: str, *names: str) -> str:
    if variable == "facts" and names:
        return f"the {names[0]}'s {'.'.join(names[1:])}" if names[1:] else f"the {names[0]}"
    return f"{_OWNERS[variable]} {'.'.join(names)}" if variable in _OWNERS and names else ""
