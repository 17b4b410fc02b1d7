"""A tool as a search shows it: short, but with the schema that a call needs."""

import re
from collections.abc import Iterator
from typing import Any

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.mapping import Offer

BRIEF_DESCRIPTION, BRIEF_SCHEMA = 300, 2500
# Together these stay within what is kept of a tool's result.
FULL_DESCRIPTION, FULL_SCHEMA = 10_000, 26_000

_LINK = re.compile(r"\[([^\[\]]*)\]\(https?://[^()\s]*\)")
_BRANCHES = ("allOf", "anyOf", "oneOf", "prefixItems")
_NAMED = ("properties", "$defs")
_INNER = ("items", "additionalProperties")
# Each step gives the length of a description, and how many levels of properties are kept.
_STEPS = ((120, 12), (60, 12), (0, 12), (0, 4), (0, 3), (0, 2), (0, 1))


def brief(offer: Offer) -> Json:
    text = " ".join(_LINK.sub(r"\1", offer.spec.description[: 10 * BRIEF_DESCRIPTION]).split())
    schema, has_all_fields = _within(offer.schema, BRIEF_SCHEMA)
    shown = {
        "name": offer.spec.name,
        "description": text[:BRIEF_DESCRIPTION],
        "input_schema": schema,
    }
    is_whole = has_all_fields and len(text) <= BRIEF_DESCRIPTION
    return shown if is_whole else shown | {"abridged": True}


def full(offer: Offer, page: int) -> Json:
    """A very long description, such as that of a database's tables, takes several pages."""
    text, end = offer.spec.description, page * FULL_DESCRIPTION
    shown: Json = {"name": offer.spec.name, "description": text[end - FULL_DESCRIPTION : end]}
    if page == 1:
        fits = len(jsontext.dumps(offer.schema)) <= FULL_SCHEMA
        shown["input_schema"] = offer.schema if fits else _within(offer.schema, FULL_SCHEMA)[0]
    return shown | ({"next_page": page + 1} if len(text) > end else {})


def _within(schema: Json, size: int) -> tuple[Json, bool]:
    """The most that fits of the schema, and whether that still has all of its levels."""
    for length, depth in _STEPS:
        if len(jsontext.dumps(short := _shortened(schema, length, depth))) <= size:
            return short, depth == _STEPS[0][1]
    return {"type": "object"}, False


def _shortened(schema: Any, length: int, depth: int) -> Any:
    return dict(_keywords(schema, length, depth)) if isinstance(schema, dict) else schema


def _keywords(schema: Json, length: int, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in schema.items():
        if key == "description" and isinstance(value, str):
            if length:
                yield key, _LINK.sub(r"\1", value[: 10 * length])[:length]
        elif key in _NAMED and isinstance(value, dict):
            if depth:
                yield (
                    key,
                    {name: _shortened(each, length, depth - 1) for name, each in value.items()},
                )
        elif key in _BRANCHES and isinstance(value, list):
            yield key, [_shortened(each, length, depth) for each in value]
        else:
            yield key, _shortened(value, length, depth) if key in _INNER else value
