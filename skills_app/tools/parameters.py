"""A tool's parameters: which ones its schema declares, and leaving out or setting bound ones."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.drafts import Path

COMBINATORS = ("allOf", "anyOf", "oneOf")

_CONDITIONAL = ("then", "else")
_OTHERS = ("additionalProperties", "unevaluatedProperties")


def resolve(reference: str, root: Json) -> Any:
    """The part of the schema that a `$ref` with a JSON pointer names, or None."""
    if reference != "#" and "#/" not in reference:
        return None
    node: Any = root
    for step in unquote(reference.partition("#")[2]).split("/")[1:]:
        if isinstance(node, list):
            node = {str(at): each for at, each in enumerate(node)}
        key = step.replace("~1", "/").replace("~0", "~")
        node = node.get(key) if isinstance(node, dict) else None
    return node


def with_branches(schemas: Iterable[Any], root: Json) -> list[Json]:
    """The schemas, with all others that describe the same value by way of them."""
    found: dict[int, Json] = {}
    pending = list(schemas)
    while pending:
        if isinstance(schema := pending.pop(), dict) and id(schema) not in found:
            found[id(schema)] = schema
            pending += [each for key in COMBINATORS for each in schema.get(key, ())]
            pending += [
                *map(schema.get, _CONDITIONAL),
                *schema.get("dependentSchemas", {}).values(),
            ]
            pending.append(resolve(schema["$ref"], root) if "$ref" in schema else None)
    return list(found.values())


def undeclared(input: Json, root: Json, matches: Callable[[str, str], bool]) -> Iterator[Path]:
    """The paths in a valid input that its schema, in draft 2020-12, does not declare.

    An object whose schema lists `properties` may have only those, unless the schema expressly
    allows others. Without that keyword, the schema describes a free-form object.
    """

    def walk(value: Any, schemas: list[Any], path: Path) -> Iterator[Path]:
        if not isinstance(value, dict | list) or not (schemas := with_branches(schemas, root)):
            return
        if isinstance(value, list):
            for at, item in enumerate(value):
                inner = [_item_schema(schema, at) for schema in schemas]
                yield from walk(item, inner, (*path, str(at)))
            return
        for name, item in value.items():
            if not (inner := schemas_of_field(schemas, name, matches)):
                yield (*path, name)
            yield from walk(item, inner, (*path, name))

    return walk(input, [root], ())


def schemas_of_field(
    schemas: list[Json], name: str, matches: Callable[[str, str], bool]
) -> list[Any]:
    """What an object's schemas say of this field. The list is empty if it may not have it."""
    if inner := [found for each in schemas for found in _declarations(each, name, matches)]:
        return inner
    others = [each[key] for each in schemas for key in _OTHERS if each.get(key, False) is not False]
    return others or ([] if any("properties" in each for each in schemas) else [True])


def _item_schema(schema: Json, at: int) -> Any:
    first = schema.get("prefixItems", ())
    return first[at] if at < len(first) else schema.get("items")


def _declarations(schema: Json, name: str, matches: Callable[[str, str], bool]) -> Iterator[Any]:
    if name in schema.get("properties", ()):
        yield schema["properties"][name]
    elif name in schema.get("required", ()):
        yield schema.get("additionalProperties", True)
    for pattern, each in schema.get("patternProperties", {}).items():
        if matches(pattern, name):
            yield each


def path_of(name: str, root: Json) -> Path:
    """A bound name as a path. A dot is part of the name if the schema has such a parameter."""
    return (name,) if _lists(root, (name,)) else tuple(name.split("."))


def is_spelling_of(name: str, path: Path) -> bool:
    """Whether some server would read this name as the path's first step, or as a part of its value.

    Servers may ignore case, take `customerId` for `customer_id`, and nest `a[b]` or `a.b`.
    """
    steps, whole = _steps(name), _steps(".".join(path))
    return steps == _steps(path[0]) or steps[: len(whole)] == whole


def _steps(name: str) -> list[str]:
    words = re.sub(r"(?<=[^\W_])[-_ ](?=[^\W_])", "", name.strip().casefold())
    return re.findall(r"[^.\[\]]+", words) or [name]


def other_spellings(input: Json, path: Path, root: Json) -> Iterator[Path]:
    """The paths in the input that a server may take for this one, unless the schema lists them."""
    for at in range(len(path)):
        parent, rest = path[:at], path[at:]
        if isinstance(value := value_at(input, parent), dict):
            others = (name for name in value if name != rest[0] and is_spelling_of(name, rest))
            yield from ((*parent, name) for name in others if not _lists(root, (*parent, name)))


def _lists(root: Json, path: Path) -> bool:
    schemas = [root]
    for name in path:
        listed = (each.get("properties", {}) for each in with_branches(schemas, root))
        schemas = [properties[name] for properties in listed if name in properties]
    return bool(schemas)


def without_values(input: Json, paths: set[Path]) -> Json:
    """A copy of the input without the values at these paths, of which a caller may send many."""
    kept = {key: value for key, value in input.items() if (key,) not in paths}
    for name in {path[0] for path in paths if path[1:]}:
        if isinstance(kept.get(name), dict):
            kept[name] = without_values(kept[name], {path[1:] for path in paths if path[0] == name})
    return kept


def value_at(input: Any, path: Path) -> Any:
    """None if the input has no value at this path."""
    for name in path:
        input = input.get(name) if isinstance(input, dict) else None
    return input


def with_value(input: Json, path: Path, value: Any) -> Json:
    """A copy of the input with the value at this path. It replaces whatever is in the way."""
    if len(path) > 1:
        inner = input.get(path[0])
        value = with_value(inner if isinstance(inner, dict) else {}, path[1:], value)
    return input | {path[0]: value}


def without_parameter(root: Json, path: Path) -> Json:
    """A copy of the schema, in draft 2020-12, that neither declares nor requires the parameter."""
    # A definition may also be used elsewhere, so a changed copy of it is added under a new name.
    definitions = dict(root.get("$defs", {}))
    pending: list[tuple[str, str, Path]] = []

    def without(schema: Any, path: Path) -> Any:
        if not isinstance(schema, dict):
            return schema
        schema, name = dict(schema), path[0]
        if resolve(reference := schema.get("$ref", ""), root) is not None:
            copy = hashlib.sha256(jsontext.encode([reference, path])).hexdigest()[:12]
            pending.append((copy, reference, path))
            schema["$ref"] = f"#/$defs/{copy}"
        for key in schema.keys() & COMBINATORS:
            schema[key] = [without(each, path) for each in schema[key]]
        for key in schema.keys() & _CONDITIONAL:
            schema[key] = without(schema[key], path)
        if name in (properties := schema.get("properties", {})):
            schema["properties"] = {
                key: without(each, path[1:]) if key == name else each
                for key, each in properties.items()
                if key != name or path[1:]
            }
        if "required" in schema and not path[1:]:
            schema["required"] = [key for key in schema["required"] if key != name]
        return schema

    result = without({key: value for key, value in root.items() if key != "$defs"}, path)
    for copy, reference, rest in pending:  # The list grows as it is read.
        if copy not in definitions:
            definitions[copy] = without(resolve(reference, root), rest)
    replaced = {each.removeprefix("#/$defs/") for _, each, _ in pending}
    kept = {name: each for name, each in definitions.items() if name not in replaced}
    text = jsontext.dumps([result, kept])
    if any(f"#/$defs/{name}" in text for name in replaced):
        kept = definitions
    return result | {"$defs": kept} if kept else result
