"""Carries numbers through CEL that its 64-bit types would round.

Such a number is passed as a map that holds its digits. CEL can copy that map and test it for
equality, and `arithmetic` unwraps it to calculate and to compare.
"""

import secrets
from decimal import Decimal
from typing import Any

_KEY = f"_number_{secrets.token_hex(8)}"  # No input can imitate it.


def wrapped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: wrapped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [wrapped(item) for item in value]
    if isinstance(value, Decimal) and value == value.to_integral_value():
        value = int(value)
    if isinstance(value, Decimal):
        # Some servers write every float with 17 digits, so that 19.99 is 19.989999999999998.
        is_long = value not in (Decimal(repr(float(value))), Decimal(f"{float(value):.17g}"))
        return {_KEY: f"{value:f}".rstrip("0")} if is_long else float(value)
    return {_KEY: str(value)} if type(value) is int and not -(2**63) <= value < 2**63 else value


def unwrapped(value: Any) -> Any:
    if isinstance(value, dict) and _KEY in value:
        return Decimal(value[_KEY]) if "." in value[_KEY] else int(value[_KEY])
    if isinstance(value, dict):
        return {key: unwrapped(item) for key, item in value.items()}
    return [unwrapped(item) for item in value] if isinstance(value, list) else value
