"""Converts a spec's schemas to plain JSON Schema, with references inlined to a given depth."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.openapi.documents import as_mapping, branches_of, resolve, target_of
from skills_app.tools.schemas import compile_schema

MAX_DEPTH = 8
MAX_DESCRIPTION = 500

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_NESTING = {"$ref", "properties", "items", "additionalProperties", "allOf", "anyOf", "oneOf"}
_COMBINING = {"$ref", "allOf", "anyOf", "oneOf"}
_NULL = {"type": "null"}

Names = frozenset[str]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**31


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)


def _is_enum(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_scalar, value))


@functools.lru_cache(4096)
def _compiles(pattern: str) -> bool:
    try:
        return bool(compile_schema({"pattern": pattern}))
    except ValueError:
        return False


# These keywords are kept if their value is valid. Dropping one only leaves its check to the server.
_KEYWORDS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _is_number),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), _is_count),
    **dict.fromkeys(("const", "default"), _is_scalar),
    "enum": _is_enum,
    "uniqueItems": lambda value: value is True,
    "format": lambda value: isinstance(value, str),
    "pattern": lambda value: isinstance(value, str) and len(value) < 500 and _compiles(value),
}


class Sized(NamedTuple):
    """A schema and its length as text, which can be huge since subschemas are shared in memory."""

    schema: Json
    size: int

    def described(self, text: Any) -> "Sized":
        if not (note := _description(text)):
            return self
        return Sized(self.schema | note, self.size + len(jsontext.encode(note)))


class Schemas:
    def __init__(self, document: Json) -> None:
        self._document = document
        # A cache keyed by `id(node)`. It keeps the node alive too, so that the id is not reused.
        self._done: dict[tuple[int, int, Names], tuple[Any, Sized]] = {}
        self._read_only: dict[int, Names] = {}

    def convert(self, node: Any, depth: int, hidden: Names = frozenset()) -> Sized:
        """`hidden` names the properties that another schema of the same object makes read-only."""
        if not isinstance(node, dict):
            return Sized({}, 2)
        if _NESTING.isdisjoint(node):
            depth = min(depth, 1)  # it is the same at any further depth
        if (key := (id(node), depth, hidden)) not in self._done:
            self._done[key] = node, _or_null(node, self._convert(node, depth, hidden))
        return self._done[key][1]

    def _convert(self, node: Json, depth: int, hidden: Names) -> Sized:
        if "$ref" in node:
            return self._referred(node, depth, hidden)
        if not depth:
            return Sized(outline := _outline(node), len(jsontext.encode(outline)) + 2)
        # A request leaves out what only the server writes.
        own, hidden = _own_keywords(node), hidden | self._read_only_in(node)
        own["required"] = [name for name in own.get("required", []) if name not in hidden]
        own = {key: value for key, value in own.items() if value != []}
        schema, size = _unwrap(self._inner(node, depth - 1, hidden))
        return Sized(own | schema, len(jsontext.encode(own)) + size)

    def _referred(self, node: Json, depth: int, hidden: Names) -> Sized:
        resolve(self._document, node)  # refuses a circle
        target = self.convert(target_of(self._document, node["$ref"]), depth, hidden)
        return target.described(node.get("description"))

    def _inner(self, node: Json, depth: int, hidden: Names) -> Json:
        inner: Json = {}
        if isinstance(properties := node.get("properties"), dict):
            inner["properties"] = {
                name: self.convert(each, depth)
                for name, each in properties.items()
                if name not in hidden
            }
        for key in ("items", "additionalProperties"):
            if isinstance(node.get(key), dict) and not _is_qualified(node):
                inner[key] = self.convert(node[key], depth)
        # Not `oneOf`: with their deeper levels cut off, two branches may both match.
        for key, as_key in (("allOf", "allOf"), ("anyOf", "anyOf"), ("oneOf", "anyOf")):
            if isinstance(node.get(key), list) and node[key]:
                inner[as_key] = [self.convert(each, depth, hidden) for each in node[key]]
        return inner

    def _read_only_in(self, node: Json) -> Names:
        """The properties that the schema, or any that it includes with `allOf`, makes read-only."""
        if id(node) not in self._read_only:
            self._read_only[id(node)] = frozenset(
                name
                for branch in branches_of(self._document, node, ("allOf",))
                for name, each in as_mapping(branch.get("properties")).items()
                if self._is_read_only(each)
            )
        return self._read_only[id(node)]

    def _is_read_only(self, node: Any) -> bool:
        branches = branches_of(self._document, node, ("allOf",))
        return next((each["readOnly"] is True for each in branches if "readOnly" in each), False)


def _is_nullable(node: Json) -> bool:
    return node.get("nullable") is True or node.get("x-nullable") is True


def _or_null(node: Json, converted: Sized) -> Sized:
    """Beside a reference, branches or a `const`, a null in `type` would not let null pass."""
    if not (_is_nullable(node) and converted.schema and node.keys() & {*_COMBINING, "const"}):
        return converted
    schema = dict(converted.schema)
    note = {"description": schema.pop("description")} if "description" in schema else {}
    branches = schema["anyOf"] if schema.keys() == {"anyOf"} else [schema]
    return Sized(note | {"anyOf": [*branches, _NULL]}, converted.size + 30)


def _unwrap(value: Any) -> tuple[Any, int]:
    """The schemas that a list or mapping holds, and their size together."""
    if isinstance(value, Sized):
        return value
    if isinstance(value, list):
        return [each.schema for each in value], sum(each.size + 1 for each in value) + 2
    parts = {key: _unwrap(each) for key, each in value.items()}
    size = sum(len(key.encode()) + 4 + size for key, (_, size) in parts.items()) + 2
    return {key: schema for key, (schema, _) in parts.items()}, size


def _is_qualified(node: Json) -> bool:
    """Whether a dropped keyword changes the meaning of `items` or `additionalProperties`."""
    return "prefixItems" in node or "patternProperties" in node


def _outline(node: Json) -> Json:
    given = node.get("type")
    types = [each for each in _TYPES if each in (given if isinstance(given, list) else [given])]
    if types == ["string"] and node.get("format") == "int-or-string":
        types.append("integer")
    if types and _is_nullable(node) and "null" not in types:
        types.append("null")
    return {"type": types[0] if len(types) == 1 else types} if types else {}


def _description(text: Any) -> Json:
    return {"description": text[:MAX_DESCRIPTION]} if text and isinstance(text, str) else {}


def _own_keywords(node: Json) -> Json:
    schema = _outline(node) | _description(node.get("description"))
    schema |= {key: node[key] for key in node if key in _KEYWORDS and _KEYWORDS[key](node[key])}
    for bound in ("minimum", "maximum"):
        if node.get(exclusive := f"exclusive{bound.title()}") is True and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if "enum" in schema:
        schema["enum"] = _enum_values(node)
    if isinstance(required := node.get("required"), list):
        schema["required"] = list(dict.fromkeys(each for each in required if isinstance(each, str)))
    if "patternProperties" in node:  # The patterns are left out, so any name has to pass.
        schema["additionalProperties"] = True
    elif isinstance(others := node.get("additionalProperties"), bool) and not _is_qualified(node):
        schema["additionalProperties"] = others
    return schema


def _enum_values(node: Json) -> list[Any]:
    """Repairs unquoted YAML such as `type: string, enum: [1, 2]`, which no input could match."""
    as_text = node.get("type") == "string"
    values = [
        jsontext.dumps(each) if as_text and not isinstance(each, str | None) else each
        for each in node["enum"]
    ]
    return [*values, None] if _is_nullable(node) and None not in values else values
