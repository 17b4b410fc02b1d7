"""Which changes to an entry let through something that was stopped before.

A change to a field that is not listed here counts as one, so that a new setting is marked until
someone has said when it is harmless.
"""

from collections.abc import Callable
from typing import Any

from sessions_app.lib.jsontext import Json
from skills_app.tools.base import Policy

# Given a field's old and new value, this says how the change loosens it, or returns "".
Test = Callable[[Any, Any], str]


def _never(old: Any, new: Any) -> str:
    return ""


def _any_change(old: Any, new: Any) -> str:
    return "changes, which may allow more"


def _raised(old: Any, new: Any) -> str:
    """For a maximum. Null stands for none, or for a default that may be higher or lower."""
    if old is not None and new is None:
        return "is removed"
    return f"rises from {old} to {new}" if old is not None and new > old else ""


def _changed_maximum(old: Any, new: Any) -> str:
    return "replaces a default that may be lower" if old is None else _raised(old, new)


def _gains(old: Any, new: Any) -> str:
    """For a list of what is allowed. Null allows everything."""
    if old is None or new is None:
        return "now allows all" if new is None else ""
    return f"gains {', '.join(map(str, added))}" if (added := _without(new, old)) else ""


def _loses(old: Any, new: Any) -> str:
    return f"loses {', '.join(map(repr, lost))}" if (lost := _without(old, new)) else ""


def _switched_on(old: Any, new: Any) -> str:
    return "is switched on" if new else ""


def _dropped(old: Any, new: Any) -> str:
    return "no longer holds" if old else ""


def _without(items: list[Any], others: list[Any]) -> list[Any]:
    return [each for each in items if each not in others]


def _harmless(*names: str) -> dict[str, Test]:
    return dict.fromkeys(names, _never)


_POLICY = _harmless(*Policy.__struct_fields__)  # `tool_changes.py` compares these.
_TESTS: dict[str, dict[str, Test]] = {
    "app": {
        "allowed_origins": _gains,
        "user_runs_per_minute": _changed_maximum,
        "user_budget_usd": _changed_maximum,
    },
    "reviewer_group": {"members": _gains},
    "model_policy": _harmless("fast", "balanced", "premium", "fallback")
    | {"allowed_models": _gains},
    "connector": _POLICY | _harmless("name"),
    "tool": _POLICY | _harmless("description"),
    "discovered_tool": _POLICY,
    "skill": _harmless("description", "systemPrompt", "examples", "preferredTier", "output_schema")
    | dict.fromkeys(("toolNames", "connectorIds", "collections", "allowed_apps"), _gains)
    | {"guardrails": _loses, "max_steps": _raised, "is_default": _switched_on},
    "agent": _harmless("name", "description") | {"skills": _gains, "allowed_apps": _gains},
    "webhook": {"events": _gains, "enabled": _switched_on},
    "identity_provider": _harmless("name"),
    **{kind: {} for kind in ("provider", "group_mapping")},
    **{kind: {} for kind in ("embedding_endpoint", "transcription_endpoint")},
    "settings": _harmless("time_zone")
    | {"budget_usd": _raised, "retention_days": _raised}
    | {"requires_second_factor": _dropped, "required_provider": _dropped},
}
_NEW = {
    "webhook": "It sends the tenant's events to a new address.",
    "identity_provider": "It is a new way to sign in.",
    "group_mapping": "It gives a role to everyone in the provider's group.",
}


def reasons(kind: str, old: Json | None, new: Json | None, changed: list[str]) -> list[str]:
    if old and not new and old.get("guardrails"):
        return ["Its guardrails no longer apply."]
    if not (old and new):
        return [_NEW[kind]] if new and kind in _NEW and new.get("enabled", True) else []
    if kind not in _TESTS:
        return []  # Such rows have no say in what a run may do.
    tests = _TESTS[kind]
    return [
        f"`{name}` {how}."
        for name in changed
        if (how := tests.get(name, _any_change)(old.get(name), new.get(name)))
    ]
