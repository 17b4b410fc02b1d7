"""Decimal arithmetic for CEL expressions, in which whole numbers and fractions can be mixed.

CEL refuses `2 * 9.99`, and rounds `99 / 100` down to 0. JSON has one kind of number, and a model
chooses freely between 5 and 5.0, so a rule must not depend on that. Each calculation in an
expression is therefore rewritten as a call of `calculate`.
"""

import decimal
import operator
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from skills_app.tools.long_numbers import unwrapped, wrapped

FUNCTION = "_calculate"
COMPARISON = "_compare"
STRING = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""

_TOKEN = re.compile(rf"{STRING}|\d*\.?\d+[eE][+-]?\d+|\w+|[<>=!]=|&&|\|\||\s+|.", re.DOTALL)
_BRACKETS = {"(": ")", "[": "]", "{": "}"}
# These bind less tightly than arithmetic, so a calculation ends at each of them.
_SEPARATORS = {",", "?", ":", "||", "&&", "==", "!=", "<", "<=", ">", ">=", "in"}
_SUMS = {"+": operator.add, "-": operator.sub}
_OPERATORS = _SUMS | {"*": operator.mul, "/": operator.truediv, "%": operator.mod}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_PRECISION = decimal.Context(prec=40)
_LONG_PRECISION = decimal.Context(prec=400)


def rewritten(expression: str, *, is_exact: bool = False) -> str:
    """The valid expression, with `a + b * c` written as `_calculate('+*', a, b, c)`.

    With `is_exact`, `a < b` is written as `_compare('<', a, b)` too, for the sake of long numbers.
    """
    return _rewrite_until("", iter(_TOKEN.findall(expression)), is_exact)


def _rewrite_until(closing: str, tokens: Iterator[str], is_exact: bool) -> str:
    text, operators, operands, end = "", "", [""], ""
    for token in tokens:
        if token == closing:
            break
        if token in _SEPARATORS:
            left = _call(operators, operands)
            if is_exact and token in _ORDERS and not end:
                text, end = f"{text} {COMPARISON}('{token}',{left},", ")"
            else:
                text, end = text + left + end + token, ""
            operators, operands = "", [""]
        elif token in _OPERATORS and operands[-1].strip("-! \t\r\n\f"):  # Otherwise it is a sign.
            operators += token
            operands.append("")
        elif token in _BRACKETS:
            operands[-1] += token + _rewrite_until(_BRACKETS[token], tokens, is_exact)
            operands[-1] += _BRACKETS[token]
        else:
            operands[-1] += token
    return text + _call(operators, operands) + end


def _call(operators: str, operands: list[str]) -> str:
    return f" {FUNCTION}('{operators}',{','.join(operands)}) " if operators else operands[0]


def calculate(operators: str, *operands: Any) -> Any:
    """The operands with one operator between each two, where products come before sums."""
    values = list(map(_as_decimal, operands))
    has_long_number = any(isinstance(each, dict) for each in operands)
    with decimal.localcontext(_LONG_PRECISION if has_long_number else _PRECISION):
        terms, signs = [values[0]], []
        for sign, value in zip(operators, values[1:], strict=True):
            if sign in _SUMS:
                terms.append(value)
                signs.append(sign)
            else:
                terms[-1] = _apply(sign, terms[-1], value)
        result = terms[0]
        for sign, term in zip(signs, terms[1:], strict=True):
            result = _apply(sign, result, term)
    if not isinstance(result, Decimal):
        return result  # It is a text, a list, a time or a duration.
    if has_long_number:
        return wrapped(result)
    return int(result) if result == result.to_integral_value() else float(result)


def compare(sign: str, left: Any, right: Any) -> bool:
    if any(isinstance(each, bool | list) for each in (left, right)):
        raise TypeError("These values have no order.")
    return _ORDERS[sign](_as_decimal(left), _as_decimal(right))


def _as_decimal(value: Any) -> Any:
    value = unwrapped(value) if isinstance(value, dict) else value
    return Decimal(repr(value)) if type(value) in (int, float) else value


def _apply(sign: str, left: Any, right: Any) -> Any:
    if isinstance(left, bool) or isinstance(right, bool):
        raise TypeError("True and false are not numbers.")
    if sign == "%" and isinstance(left, str):  # Python would format it, to any width that it names.
        raise TypeError("A text has no remainder.")
    return _OPERATORS[sign](left, right)
