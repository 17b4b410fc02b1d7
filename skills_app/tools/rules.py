"""Approval rules: CEL expressions over a call's `input` and `user`."""

import functools
import re
from typing import Any

from django.core.exceptions import ValidationError

from sessions_app.jsontext import Json

MAX_LOOPS = 4

_STRING = re.compile(r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")""")
_LOOP_OR_BRACKET = re.compile(
    r"\.\s*(?:all|exists|exists_one|existsOne|map|filter)\s*\(\s*(\w+)|[()]"
)


@functools.lru_cache(4096)
def _program(rule: str) -> Any:
    import cel

    return cel.compile(rule)


def evaluate(rule: str, input: Json, user: Json) -> bool | None:
    """The rule's verdict, or None if it has none: a missing key, a wrong type, not a boolean."""
    try:
        verdict = _program(rule).execute({"input": input, "user": user})
    except Exception:
        return None
    return verdict if isinstance(verdict, bool) else None


def validate_rule(rule: str) -> None:
    if re.search(r"//|'''|\"\"\"|\b[rR]['\"]", _STRING.sub("''", rule)):
        raise ValidationError("A rule cannot hold comments, raw strings or triple quotes.")
    known = {"input", "user", "int", "double", "string", "bool", "list", "map", *_loop_names(rule)}
    try:
        unknown = set(_program(rule).variables()) - known
    except ValueError as error:
        raise ValidationError(f"This is not a CEL expression: {error}") from None
    if unknown:
        raise ValidationError(f"A rule can use `input` and `user`, but not `{min(unknown)}`.")


def _loop_names(rule: str) -> list[str]:
    """The variables of the rule's loops, which must be few and flat so that it ends quickly."""
    names: list[str] = []
    open_brackets: list[str | None] = []
    for found in _LOOP_OR_BRACKET.finditer(_STRING.sub("''", rule)):
        if found[0] == ")":
            del open_brackets[-1:]
            continue
        if found[1] and (any(open_brackets) or len(names) == MAX_LOOPS):
            raise ValidationError(f"A rule can have {MAX_LOOPS} loops, none inside another.")
        open_brackets.append(found[1])
        names += filter(None, [found[1]])
    return names
