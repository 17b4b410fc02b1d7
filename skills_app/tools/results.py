"""Making a tool's output fit to store and to show a model: plain JSON, short, and with no secrets.

This runs on the event loop, so a long output is cut first. Only what is kept is parsed, cleaned
and searched for secrets.
"""

import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec

from sessions_app.lib import jsontext

MAX_CHARACTERS = 40_000
MAX_ERROR_CHARACTERS = 500  # of an error's message, which is kept beside its shortened text
MIN_SECRET_LENGTH = 6
MAX_DIGITS = 1000  # JSON parsers refuse numbers that are much longer
TOO_LONG = f"The result was too long. Only its first {MAX_CHARACTERS:,} characters are shown."
HEADERS = "http_headers"  # The key under which a result has some headers of its HTTP reply.
UNREADABLE = "The tool's output could not be written as JSON."

_LITERALS = (int, float, Decimal, bool)
# JSON is often quoted inside JSON. Each layer escapes a secret again, and makes it longer.
_ESCAPE_LAYERS = 4
_ESCAPED_LENGTH = 24  # the most that one character becomes
_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')


def value_of(text: str) -> Any:
    """The value of a JSON text. Other text, and JSON that is too long to keep, stays text."""
    with suppress(ValueError, RecursionError):
        if len(text) > MAX_CHARACTERS and _is_worth_compacting(text):
            text = msgspec.json.format(text, indent=-1)  # drops white space, and builds no objects
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=jsontext.number) if _is_worth_parsing(text) else text
    return text


def _is_worth_compacting(text: str) -> bool:
    spaces = sum(text.count(space, 0, MAX_CHARACTERS) for space in " \t\n")
    return len(text) <= 2 * MAX_CHARACTERS or spaces > MAX_CHARACTERS // 4


def _is_worth_parsing(text: str) -> bool:
    """Parsing turns the six characters of an escape into one, so long text may still fit."""
    if len(text) <= MAX_CHARACTERS:
        return True
    if text.count("\\u", 0, MAX_CHARACTERS) > MAX_CHARACTERS // 20:
        # Unparsed, little of it would be readable. A few long strings are quick to parse.
        return sum(map(text.count, ",[{")) <= MAX_CHARACTERS
    return len(text) <= 6 * MAX_CHARACTERS and len(text) - 5 * text.count("\\u") <= MAX_CHARACTERS


def presentable(output: Any, secrets: tuple[str, ...]) -> Any:
    """The output, shortened and without secrets. This never raises, and a dict stays a dict."""
    hidden = _longest_first(secrets)
    try:
        text = output if isinstance(output, str) else text_of(output)
        if len(text) > MAX_CHARACTERS:
            kept = {"truncated": True, "note": TOO_LONG, "text": head_of(text, secrets)}
            if isinstance(output, dict) and isinstance(error := output.get("error"), str):
                kept["error"] = head_of(error, secrets, MAX_ERROR_CHARACTERS)
            return kept
        if _without(hidden, text) != text:
            return _plain(output, hidden, 0)
        return output if _is_plain(output, text) else _plain(output, [], 0)
    except Exception:  # a Python tool may give anything, such as a list that holds itself
        return {"error": UNREADABLE}


def is_cut(kept: Any) -> bool:
    """Whether `presentable` could keep only a part of an output, or none of it."""
    return isinstance(kept, dict) and (
        kept.get("note") == TOO_LONG or kept == {"error": UNREADABLE}
    )


def text_of(value: Any) -> str:
    try:
        return jsontext.dumps(value)
    except (TypeError, ValueError):  # a lone surrogate, or an object of an unknown class
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def head_of(text: str, secrets: tuple[str, ...], length: int = MAX_CHARACTERS) -> str:
    """The start of a text, cleaned, and with no secret or start of a secret in it."""
    # A secret may lie across the cut. So the search reads on past it, and then drops that margin,
    # which may itself end with the start of a secret.
    margin = max(map(len, secrets), default=0) * _ESCAPED_LENGTH
    head = _without(_longest_first(secrets), text[: length + margin])
    if len(text) > length + margin:
        head = head[: max(len(head) - margin, 0)]
    return jsontext.clean_text(head[:length])


def _longest_first(secrets: tuple[str, ...]) -> list[str]:
    return sorted((s for s in secrets if len(s) >= MIN_SECRET_LENGTH), key=len, reverse=True)


def _is_plain(value: Any, text: str) -> bool:
    """Whether the value, whose JSON is this text, needs no change. Most need none."""
    try:
        if (
            not isinstance(value, dict | list)
            or "\\u0000" in text
            or jsontext.decode(text) != value
        ):
            return False
    except ValueError:
        return False
    level = [value]
    for _ in range(jsontext.MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inner for item in items if isinstance(item, (dict, list))]
    return not level


def _plain(value: Any, secrets: list[str], depth: int) -> Any:
    """A copy that both databases can store. Whatever is not JSON, or is too deep, becomes text."""
    if isinstance(value, str):
        return jsontext.clean_text(_without(secrets, value) if secrets else value)
    if isinstance(value, dict | list | tuple):
        if depth >= jsontext.MAX_DEPTH:
            return _plain(text_of(value), secrets, depth)
        if isinstance(value, dict):
            return {
                _plain(str(key), secrets, depth): _plain(item, secrets, depth + 1)
                for key, item in value.items()
            }
        return [_plain(item, secrets, depth + 1) for item in value]
    text = str(value)
    is_json = value is None or (type(value) in _LITERALS and len(text) <= MAX_DIGITS)
    if is_json and not _contains(secrets, text):
        return jsontext.clean(value)
    return _plain(text, secrets, depth)


def _without(secrets: list[str], text: str) -> str:
    """The text with no secret in it. Its JSON escapes are undone only if they hide one."""
    unescaped = text
    for _ in range(_ESCAPE_LAYERS + 1):
        if _contains(secrets, unescaped):
            for secret in secrets:
                text = unescaped = unescaped.replace(secret, "[secret]")
        if not secrets or "\\" not in unescaped:
            break
        unescaped = _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), unescaped)
    return text


def _contains(secrets: list[str], text: str) -> bool:
    return bool(secrets) and any(secret in text for secret in secrets)
