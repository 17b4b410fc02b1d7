"""JSON and JSON Lines, as lines of paths and values. A small record stays on one line.

Settings files often have comments and trailing commas. The comments are read as text of their own.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from skills_app.knowledge.reading import MAX_DEPTH, TOO_DEEP, Section, Unreadable
from skills_app.knowledge.reading.text import decoded

MAX_LINE = 600
MAX_PATH = 200

_SPACE = re.compile(r"[\s\ufeff]*")
# A string is matched so that nothing inside it counts as a comment or a comma.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*+|/\*.*?(?:\*/|\Z))", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])", re.DOTALL)
# Numbers keep their digits. An object is a tuple of pairs, so that a repeated key keeps each value.
_decoder = json.JSONDecoder(
    object_pairs_hook=tuple, parse_float=str, parse_int=str, parse_constant=str, strict=False
)


def sections(data: bytes) -> Iterator[Section]:
    text, comments = decoded(data), []
    try:
        values = list(_values(text))
    except Unreadable:
        comments = [each.strip("/* \r\n") for each in _COMMENT.findall(text) if each]
        values = list(_values(_TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, text))))
    root = values[0] if len(values) == 1 else values
    if isinstance(root, list | tuple):
        yield from _sections(root, "", 1)
    else:
        yield Section(_line(root, 0))
    yield Section("\n".join(comments), "Comments")


def _blank(match: re.Match[str]) -> str:
    """Spaces take the place of a comment or a comma, so that an error names the right column."""
    return re.sub(".", " ", match[0]) if match[1] else match[0]


def _values(text: str) -> Iterator[Any]:
    at = 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        try:
            value, at = _decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            raise Unreadable(f"The file is not valid JSON at {where}: {error.msg}.") from None
        yield value


def _sections(value: list | tuple, path: str, depth: int) -> Iterator[Section]:
    if depth > MAX_DEPTH:
        raise Unreadable(TOO_DEEP)
    is_list = isinstance(value, list)
    place = _named(path, value) if isinstance(value, tuple) else path
    lines: list[str] = []
    for key, item in enumerate(value) if is_list else value:
        if isinstance(item, list | tuple) and _room_after(item, MAX_LINE) < 0:
            yield Section("\n".join(lines), place)
            lines = []
            step = f"{path}[{key}]" if is_list else f"{path}.{key}".removeprefix(".")
            yield from _sections(item, step[-MAX_PATH:], depth + 1)
        else:
            lines.append(f"{'-' if is_list else f'{key}:'} {_line(item, depth)}")
    yield Section("\n".join(lines), place)


def _named(path: str, pairs: tuple) -> str:
    """A long record fills several passages. Its first fields say which record they are from."""
    fields = [f"{k}: {v}" for k, v in pairs[:2] if isinstance(v, str) and len(k + v) < 80]
    return f"{path} ({', '.join(fields)})" if fields and path.endswith("]") else path


def _room_after(value: Any, room: int) -> int:
    """What is left of `room` characters after the value. It stops counting below zero."""
    if not isinstance(value, list | tuple):
        return room - len(str(value)) - 2
    room -= 2
    for item in value:
        if room < 0:
            break
        room = _room_after(item, room)
    return room


def _line(value: Any, depth: int) -> str:
    if isinstance(value, str):
        return value or '""'
    if not isinstance(value, list | tuple):
        return json.dumps(value)
    if depth >= MAX_DEPTH:
        raise Unreadable(TOO_DEEP)
    if isinstance(value, list):
        return f"[{'; '.join(_line(item, depth + 1) for item in value)}]"
    return "{" + "; ".join(f"{key}: {_line(item, depth + 1)}" for key, item in value) + "}"
