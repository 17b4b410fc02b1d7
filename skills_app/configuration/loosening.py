"""Comparing two policies, to find what the second may let through that the first stops.

Expressions are compared as text, so a rule that is reworded counts as removed.
"""

from collections.abc import Iterator

from skills_app.tools.base import Policy
from skills_app.tools.policy_settings import Condition, Limit, duration_of


def loosened_by(old: Policy, new: Policy, *, writes: bool) -> Iterator[str]:
    """A sentence for each way. `writes` says whether the tool can have side effects."""
    was_asked, is_asked = _approval(old, writes), _approval(new, writes)
    if was_asked and is_asked not in (True, was_asked):
        yield "Calls that needed approval may run without it."
    if old.reviewers and not (new.reviewers and set(new.reviewers) <= set(old.reviewers)):
        yield "More people may review its calls."
    if new.approval_ttl_s > old.approval_ttl_s:
        yield "A call stays open to approval for longer."
    if new.idempotent and not old.idempotent:
        yield "A call may be sent again after a crash."
    if old.user_token and new.user_token != old.user_token:
        yield f"The user's {old.user_token} token is no longer required."
    for name, expression in old.bind.items():
        if new.bind.get(name) != expression:
            yield f"`{name}` is no longer bound to `{expression}`."
    for name in new.bind.keys() - old.bind.keys():
        if old.rules or old.limits or old.approval_rule or old.lookups:
            yield f"`{name}` is now bound, which may change what its rules and limits see."
    for name, lookup in old.lookups.items():
        if new.lookups.get(name) != lookup:
            yield f"The lookup `{name}` is removed or changed."
    kept = [name for name in new.lookups if name in old.lookups]
    if kept != [name for name in old.lookups if name in kept]:
        yield "Its lookups run in another order."
    for rule in old.rules:
        if not any(each.when == rule.when and _is_as_strict(each, rule) for each in new.rules):
            yield f"The rule `{rule.when}` ({_answer(rule)}) is removed, changed or weakened."
    for limit in old.limits:
        if not any(_is_as_tight(each, limit) for each in new.limits):
            yield f"The limit of {_described(limit)} is removed, raised or counted anew."
    for path in old.redact:
        if path not in new.redact:
            yield f"`{path}` is no longer removed from results."


def _approval(policy: Policy, writes: bool) -> bool | str:
    """True if every call needs approval, or else the rule that says which ones do."""
    by_default = policy.requires_approval is None and writes
    return policy.requires_approval or policy.approval_rule or by_default


def _is_as_strict(new: Condition, old: Condition) -> bool:
    is_same_party = (new.then, new.group) == (old.then, old.group)
    return new.then == "deny" or (is_same_party and new.approvals >= old.approvals)


def _is_as_tight(new: Limit, old: Limit) -> bool:
    """A limit with another `sum` or `per` starts from zero."""
    is_same_total = (new.sum, new.per) == (old.sum, old.per)
    is_within = new.max <= old.max and new.window_s >= old.window_s
    return is_same_total and is_within and _is_as_strict(new, old)


def _answer(condition: Condition) -> str:
    count = f" by {condition.approvals}" if condition.approvals > 1 else ""
    return condition.then + count + (f" of {condition.group}" if condition.group else "")


def _described(limit: Limit) -> str:
    what = f"`{limit.sum}`" if limit.sum else "calls"
    return f"{limit.max:,} {what} per {limit.per} in {duration_of(limit.window_s)}"
