"""Makes up a value for a JSON Schema. This is how the demo model gives typed output."""

import math
from typing import Any

from sessions_app.lib.jsontext import Json
from skills_app.tools.drafts import as_2020_12
from skills_app.tools.parameters import resolve

MAX_VALUES = 2000
MAX_DEPTH = 24
OPTIONAL_DEPTH = 4  # Deeper than this, whatever may be left out is, so that recursion ends.
MAX_PADDING = 1000

_FORMATS = {
    "date": "2030-01-01",
    "time": "12:00:00Z",
    "date-time": "2030-01-01T12:00:00Z",
    "duration": "P1D",
    "email": "demo@example.com",
    "hostname": "example.com",
    "uri": "https://example.com",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}


def example_of(schema: Json, text: str, known: Json) -> Any:
    """A property takes the `known` value of its name if the type fits. Other texts are `text`."""
    root, left = as_2020_12(schema), MAX_VALUES

    def make(node: Any, given: Any, depth: int) -> Any:
        nonlocal left
        left -= 1
        if not isinstance(node, dict) or left < 0 or depth > MAX_DEPTH:
            return None
        is_deep = depth > OPTIONAL_DEPTH
        if "$ref" in node:
            return make(resolve(node["$ref"], root), given, depth + 1)
        if branches := node.get("anyOf") or node.get("oneOf") or node.get("allOf"):
            return make(branches[-1 if is_deep else 0], given, depth + 1)
        if choices := [node["const"]] if "const" in node else node.get("enum"):
            return given if given in choices else choices[0]
        kind = node.get("type", "object" if "properties" in node else "string")
        kind = kind[0] if isinstance(kind, list) else kind
        if kind == "object":
            if not (properties := node.get("properties")):
                return {} if node.get("additionalProperties") else {"answer": text}
            values = known | given if isinstance(given, dict) else known
            names = node.get("required", []) if is_deep else properties
            return {each: make(properties.get(each), values.get(each), depth + 1) for each in names}
        if kind == "array":
            count = min(int(node.get("minItems", 0 if is_deep else 1)), max(left, 0))
            items = given if isinstance(given, list) else [None] * count
            made = [make(each, None, depth + 1) for each in node.get("prefixItems", ())]
            return made or [make(node.get("items", {}), each, depth + 1) for each in items]
        if _TYPES.get(type(given)) == kind or (kind == "number" and type(given) is int):
            return given
        return _scalar(kind, node, text)

    return make(root, known, 0)


def _scalar(kind: str, node: Json, text: str) -> Any:
    if kind == "string":
        padded = text.ljust(min(int(node.get("minLength", 0)), MAX_PADDING), ".")
        return _FORMATS.get(node.get("format", ""), padded[: int(node.get("maxLength", 10**4))])
    if kind in ("integer", "number"):
        low = node.get("minimum", node.get("exclusiveMinimum", -math.inf) + 1)
        high = node.get("maximum", node.get("exclusiveMaximum", math.inf) - 1)
        return min(max(0, low), high)
    return False if kind == "boolean" else None
