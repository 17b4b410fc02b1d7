"""JSON and text from outside, made fit for both databases and for any client."""

import json
import math
import re
import secrets
from decimal import Decimal
from typing import Any

import msgspec

MAX_DEPTH = 64
MAX_EXACT_DIGITS = 400

Json = dict[str, Any]

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")

# It stands before a Decimal's digits while the standard library writes them as a text.
_DIGITS = secrets.token_hex(16)
_QUOTED_DIGITS = re.compile(f'"{_DIGITS}([^"]+)"')


def number(text: str) -> float | Decimal:
    """A JSON fraction as a float, or as a Decimal if a float would change its digits."""
    value = float(text)
    if len(text) < 16 or len(text) > MAX_EXACT_DIGITS or repr(value) == text:
        return value
    is_changed = value and math.isfinite(value) and Decimal(text) != Decimal(repr(value))
    return Decimal(text) if is_changed else value


class ExactEncoder(json.JSONEncoder):
    """The standard library's encoder, which here writes a Decimal as a number with its digits."""

    def default(self, o: Any) -> Any:
        if not isinstance(o, Decimal):
            return super().default(o)
        return float(o) if isinstance(number(str(o)), float) else f"{_DIGITS}{o:f}"

    def encode(self, o: Any) -> str:
        text = super().encode(o)
        return _QUOTED_DIGITS.sub(r"\1", text) if _DIGITS in text else text


# These two clean nothing, so use them only on values that `parse` or Relay's own code made.
encode = msgspec.json.Encoder(decimal_format="number").encode
decode = msgspec.json.Decoder(float_hook=number).decode

# Clients get pure ASCII, because many line readers also break at U+2028 and U+0085.
for_wire = ExactEncoder(separators=(",", ":"), check_circular=False).encode


def dumps(value: Any) -> str:
    return encode(value).decode()


def excerpt(value: Any, length: int) -> str:
    """The start of the value's JSON, with an ellipsis if there is more."""
    text = dumps(value)
    return text if len(text) <= length else f"{text[:length]}…"


def indented(value: Any) -> str:
    """JSON for a person to read. A text is indented if it holds JSON, and is otherwise kept."""
    try:
        return msgspec.json.format(value if isinstance(value, str) else dumps(value), indent=2)
    except (ValueError, RecursionError):
        return str(value)


def canonical(value: Any) -> str:
    """The same text for equal values, whatever the order of their keys. 5.0 is written as 5."""

    def whole(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: whole(item) for key, item in value.items()}
        if isinstance(value, list):
            return [whole(item) for item in value]
        return int(value) if isinstance(value, float) and value.is_integer() else value

    # Long decimals are rounded, because a JavaScript client sends back what it saw in that form.
    return json.dumps(whole(rounded(value)), sort_keys=True)


def rounded(value: Any) -> Any:
    """The value with a float in place of each Decimal."""
    return msgspec.json.decode(encode(value))


def clean_text(text: str) -> str:
    """The text with U+FFFD in place of each NUL and lone surrogate."""
    if text.isascii() and "\0" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def clean(value: Any, depth: int = 0) -> Any:
    """The value with its texts cleaned, and the numbers that JSON lacks spelt out as text."""
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if not isinstance(value, dict | list):
        return value
    if depth >= MAX_DEPTH:
        raise _too_deep()
    if isinstance(value, list):
        return [clean(item, depth + 1) for item in value]
    return {clean_text(key): clean(item, depth + 1) for key, item in value.items()}


def parse(data: str | bytes, *, exact: bool = False) -> Any:
    """The cleaned value of a JSON document. Raises ValueError, which names the fault.

    A tool's input and output are parsed with `exact`, so that long decimals keep their digits.
    """
    try:
        return clean(json.loads(data, parse_float=number if exact else None))
    except RecursionError:
        raise _too_deep() from None


def _too_deep() -> ValueError:
    return ValueError(f"nested more than {MAX_DEPTH} levels deep")
