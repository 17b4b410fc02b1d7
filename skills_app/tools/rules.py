"""The CEL expressions of a tool's policy: checking their syntax, and evaluating them."""

import functools
import logging
import re
from collections.abc import Collection
from datetime import datetime
from typing import Any

import msgspec
from django.core.exceptions import ValidationError

from sessions_app.lib import jsontext
from skills_app.tools import arithmetic, long_numbers

MAX_RULE_CHARACTERS = 1000
VARIABLES = ("input", "user", "claims", "facts", "now", "session")

_LOOP = re.compile(r"\b(?:all|exists|exists_one|existsOne|map|filter)\s*\(\s*(\w*)")
_STEP = r"""\s*\.\s*(\w+)\b(?!\s*\()|\s*\[\s*['"]([^'"]+)['"]\s*\]"""  # `.name` or `['name']`
_TYPES = ("int", "double", "string", "bool", "list", "map")
_FUNCTIONS = {arithmetic.FUNCTION: arithmetic.calculate, arithmetic.COMPARISON: arithmetic.compare}
_MANY_DIGITS = re.compile(r"[:,\[]\s*-?[\d.]{16}")


@functools.cache
def _cel() -> Any:
    """The library is slow to load, and many installations have no rules."""
    import cel

    logging.getLogger("cel").setLevel(logging.ERROR)  # It warns of each failed calculation.
    return cel


@functools.lru_cache(4096)
def _program(expression: str, is_exact: bool = False) -> Any:
    return _cel().compile(arithmetic.rewritten(expression, is_exact=is_exact))


def evaluate(expressions: list[str], variables_text: str) -> list[Any]:
    """Each expression's value as JSON, or None where a key is missing or a type is wrong."""
    try:
        variables = msgspec.json.decode(variables_text)
        context, exact = _context(variables), None
        if _MANY_DIGITS.search(variables_text):
            wrapped = long_numbers.wrapped(jsontext.decode(variables_text))
            exact = _context(wrapped) if wrapped != variables else None
    except (ValueError, ArithmeticError, RecursionError):  # A number is too large, for example.
        return [None] * len(expressions)
    if exact is None:
        return [_value_of(each, context) for each in expressions]
    # Functions such as `double` take no wrapped number, so an expression with one gets it rounded.
    values = [long_numbers.unwrapped(_value_of(each, exact, is_exact=True)) for each in expressions]
    pairs = zip(expressions, values, strict=True)
    return [_value_of(each, context) if value is None else value for each, value in pairs]


def _context(variables: dict[str, Any]) -> Any:
    now = {"now": datetime.fromisoformat(variables["now"])} if "now" in variables else {}
    return _cel().Context(variables | now, _FUNCTIONS)


def _value_of(expression: str, context: Any, *, is_exact: bool = False) -> Any:
    try:
        return jsontext.decode(msgspec.json.encode(_program(expression, is_exact).execute(context)))
    except Exception:
        return None


@functools.lru_cache(4096)
def has_loop(expression: str) -> bool:
    return bool(_LOOP.search(expression))


@functools.lru_cache(4096)
def may_explode(expression: str) -> bool:
    """Whether it has several loops, which may be nested, or a `map`, which builds new values."""
    loops = [each[0] for each in _LOOP.finditer(expression)]
    return len(loops) > 1 or any(each.startswith("map") for each in loops)


@functools.lru_cache(4096)
def variables_of(expression: str) -> frozenset[str]:
    """The names that a valid expression uses, including those of its loops' variables."""
    return frozenset(_cel().compile(expression).variables())


@functools.lru_cache(4096)
def fields_of(expression: str, variable: str) -> frozenset[str]:
    """The fields that it reads as `variable.field`. Any other use of the variable gives ""."""
    code = re.sub(arithmetic.STRING, "''", expression)
    return frozenset(re.findall(rf"\b{variable}\b(?:\s*\.\s*(\w+)\b(?!\s*\())?", code))


def input_paths_of(expression: str) -> list[tuple[str, ...]]:
    """The parameters that it names, such as `("body", "amount")` for `input.body.amount`."""
    uses = re.finditer(rf"(?<![\w.])input(?:{_STEP})+", expression)
    return [tuple(map("".join, re.findall(_STEP, each[0]))) for each in uses]


def validate_rule(rule: str) -> None:
    validate_expression(rule)


def validate_expression(
    expression: str, *, may_use_output: bool = False, variables: tuple[str, ...] = VARIABLES
) -> None:
    # A field's own limit does not stop its other validators, and a long rule crashes the parser.
    if len(expression) > MAX_RULE_CHARACTERS:
        raise ValidationError(f"A rule has at most {MAX_RULE_CHARACTERS:,} characters.")
    code = re.sub(arithmetic.STRING, "''", expression)
    if re.search(r"//|'''|\"\"\"|\b[rR]['\"]", code):  # Each of these could hide a loop.
        raise ValidationError("A rule cannot hold comments, raw strings or triple quotes.")
    try:
        used = variables_of(expression)
    except ValueError as error:
        place = re.search(r"<input>:(\d+):(\d+)", str(error))
        hint = f" Look at line {place[1]}, column {place[2]}." if place else ""
        raise ValidationError(
            f"This is not a CEL expression, such as input.amount > 100.{hint}"
        ) from None
    allowed = (*variables, "output") if may_use_output else variables
    if unknown := used - {*allowed, *_TYPES, *_LOOP.findall(expression)}:
        raise ValidationError(f"A rule can use {_listed(allowed)}, but not `{min(unknown)}`.")


def _listed(names: Collection[str]) -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}"
