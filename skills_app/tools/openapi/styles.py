"""Writes a value in one of OpenAPI's styles.

`escape` is applied to each name and item, and never to the delimiters between them, so that an item
with a comma in it stays one item.
"""

from collections.abc import Callable, Iterator
from typing import Any

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.http import as_text

Escape = Callable[[str], str]
Pairs = Iterator[tuple[str, str]]

# OpenAPI 3 has no style for Swagger's `tsv`, so the name `tabDelimited` is Relay's own.
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


def is_spread(encoding: Json, value: Any) -> bool:
    """Whether the value is an object whose fields are sent under their own names."""
    is_nested = encoding["style"] in ("json", "text", "deepObject")
    return isinstance(value, dict) and encoding["explode"] and not is_nested


def as_segment(encoding: Json, value: Any, escape: Escape) -> str:
    """The value as a part of a path, or as a header."""
    if encoding["style"] == "matrix":
        pairs = as_pairs(encoding, value, escape)
        return "".join(f";{escape(name)}{text and '='}{text}" for name, text in pairs)
    if encoding["style"] == "label":
        return "." + _joined(encoding, value, escape, "." if encoding["explode"] else ",")
    return _joined(encoding, value, escape)


def as_pairs(encoding: Json, value: Any, escape: Escape) -> Pairs:
    """The value as names and texts, for a query, a cookie or a form. Only the texts are escaped."""
    name, style = encoding["name"], encoding["style"]
    if style == "deepObject":
        yield from _nested(name, value, escape, numbers_items=True)
    elif is_spread(encoding, value):
        for key, item in value.items():
            yield from _nested(key, item, escape)
    elif encoding["explode"] and style not in ("json", "text"):
        yield from _nested(name, value, escape)
    elif value is not None:
        yield name, _joined(encoding, value, escape)


def _joined(encoding: Json, value: Any, escape: Escape, delimiter: str = ",") -> str:
    style = encoding["style"]
    if style == "json":
        return escape(jsontext.for_wire(value))
    if style == "text" or not isinstance(value, dict | list):
        return escape(as_text(value))
    if style in _DELIMITERS:
        delimiter = escape(_DELIMITERS[style])
    if isinstance(value, list):
        return delimiter.join(escape(as_text(item)) for item in value if item is not None)
    link = "=" if encoding["explode"] else delimiter
    fields = ((key, item) for key, item in value.items() if item is not None)
    return delimiter.join(f"{escape(key)}{link}{escape(as_text(item))}" for key, item in fields)


def _nested(name: str, value: Any, escape: Escape, *, numbers_items: bool = False) -> Pairs:
    """Objects nest in brackets, and lists repeat their name: `a=1&a=2&b[c]=3&d[0][e]=4`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _nested(f"{name}[{key}]", item, escape, numbers_items=numbers_items)
    elif isinstance(value, list):
        for at, item in enumerate(value):
            inner = f"{name}[{at}]" if numbers_items or isinstance(item, dict | list) else name
            yield from _nested(inner, item, escape, numbers_items=numbers_items)
    elif value is not None:
        yield name, escape(as_text(value))
