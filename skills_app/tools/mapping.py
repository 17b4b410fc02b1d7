"""Presenting a tool in the narrow form that model APIs accept, and reading its calls back."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from sessions_app.jsontext import Json
from skills_app.tools.base import ToolSpec

MAX_NAME = 64

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_BAD_IN_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_BAD_IN_KEY = re.compile(r"[^a-zA-Z0-9_.-]")


@dataclass(frozen=True)
class Offer:
    """A tool as the model sees it. Input is always validated against the tool's own schema."""

    spec: ToolSpec
    name: str
    schema: Json
    real_keys: dict[str, str]

    def real_input(self, input: Json) -> Json:
        return {self.real_keys.get(key, key): value for key, value in input.items()}


def offers(specs: list[ToolSpec]) -> dict[str, Offer]:
    """The tools, by the names under which the model calls them."""
    names = aliases([spec.name for spec in specs], _BAD_IN_NAME)
    return {names[spec.name]: _offer(spec, names[spec.name]) for spec in specs}


def aliases(names: list[str], bad: re.Pattern[str]) -> dict[str, str]:
    """A distinct, acceptable alias for each name. An acceptable name is its own alias."""
    found = {name: name for name in names if 0 < len(name) <= MAX_NAME and not bad.search(name)}
    taken = set(found)
    for name in names:
        if name not in found:
            alias = bad.sub("_", name)
            while alias in taken or not 0 < len(alias) <= MAX_NAME:
                suffix = hashlib.sha256(f"{name}{alias}".encode()).hexdigest()[:8]
                alias = f"{alias[: MAX_NAME - 9]}_{suffix}"
            found[name] = alias
            taken.add(alias)
    return found


def _offer(spec: ToolSpec, name: str) -> Offer:
    root = spec.input_schema
    properties, required = _flatten(root, root, set())
    keys = aliases(list(properties), _BAD_IN_KEY)
    schema = {
        key: value for key, value in root.items() if key not in (*_COMBINATORS, "$ref", "required")
    }
    schema |= {
        "type": "object",
        "properties": {keys[key]: each for key, each in properties.items()},
    }
    if required:
        schema["required"] = [keys.get(key, key) for key in dict.fromkeys(required)]
    return Offer(spec, name, schema, {alias: key for key, alias in keys.items() if alias != key})


def _flatten(schema: Any, root: Json, seen: set[str]) -> tuple[Json, list[str]]:
    """The properties of all the schema's branches together, and those that are always required."""
    if not isinstance(schema, dict):
        return {}, []
    properties, required = dict(schema.get("properties", {})), list(schema.get("required", []))
    branches = [(kind == "allOf", each) for kind in _COMBINATORS for each in schema.get(kind, [])]
    if (reference := schema.get("$ref")) and reference not in seen:
        seen.add(reference)
        branches.append((True, _resolve(reference, root)))
    for always, branch in branches:
        more, also_required = _flatten(branch, root, seen)
        for key, each in more.items():
            first = properties.setdefault(key, each)
            if first != each:
                properties[key] = {"allOf" if always else "anyOf": [first, each]}
        required += also_required if always else []
    return properties, required


def _resolve(reference: str, root: Json) -> Any:
    node: Any = root
    for key in reference.split("/")[1:]:
        node = (
            node.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
        )
    return node
