"""Adapts a tool's name and schema to what model APIs accept, and maps its calls' input back."""

import functools
import hashlib
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.base import ToolSpec
from skills_app.tools.drafts import as_2020_12
from skills_app.tools.parameters import COMBINATORS, resolve

MAX_NAME = 64
MAX_DEPTH = 16  # How many nested branches and references are searched for properties.

_BAD_IN_NAME = re.compile(r"[^a-zA-Z0-9_-]")
_BAD_IN_KEY = re.compile(r"[^a-zA-Z0-9_.-]")
# These carry a name's meaning, as in `Date<` and `Date>`, so an alias spells them out.
_SIGNS = {"<=": "_lte", ">=": "_gte", "!=": "_ne", "<": "_lt", ">": "_gt", "!": "_not"}
_SIGN = re.compile("|".join(_SIGNS))


@dataclass(frozen=True)
class Offer:
    """A tool as the model sees it. Input is always validated against the tool's own schema."""

    spec: ToolSpec
    name: str

    @functools.cached_property
    def _mapped(self) -> tuple[Json, dict[str, str]]:
        """It is worked out on first use, since most of a thousand tools are never shown."""
        return _mapped(self.spec)

    @property
    def schema(self) -> Json:
        return self._mapped[0]

    @property
    def real_keys(self) -> dict[str, str]:
        return self._mapped[1]

    def real_input(self, input: Json) -> Json:
        return {self.real_keys.get(key, key): value for key, value in input.items()}


def offers(specs: list[ToolSpec]) -> dict[str, Offer]:
    """The tools, by the names under which the model calls them."""
    names = aliases([spec.name for spec in specs], _BAD_IN_NAME)
    return {names[spec.name]: Offer(spec, names[spec.name]) for spec in specs}


def aliases(names: list[str], bad: re.Pattern[str]) -> dict[str, str]:
    """A distinct, acceptable alias for each name. An acceptable name is its own alias."""
    found = {name: name for name in names if 0 < len(name) <= MAX_NAME and not bad.search(name)}
    taken = set(found)
    for name in names:
        if name not in found:
            alias = bad.sub("_", _SIGN.sub(lambda sign: _SIGNS[sign[0]], name))
            while alias in taken or not 0 < len(alias) <= MAX_NAME:
                suffix = hashlib.sha256(f"{name}{alias}".encode()).hexdigest()[:8]
                alias = f"{alias[: MAX_NAME - 9]}_{suffix}"
            found[name] = alias
            taken.add(alias)
    return found


def _mapped(spec: ToolSpec) -> tuple[Json, dict[str, str]]:
    """The schema for the model, and the real name of each property that has an alias in it."""
    root = as_2020_12(spec.unbound.input_schema)
    properties, required = _flatten(root, root, set())
    keys = aliases(list(properties), _BAD_IN_KEY)
    schema = {
        key: value for key, value in root.items() if key not in (*COMBINATORS, "$ref", "required")
    }
    schema |= {
        "type": "object",
        "properties": {keys[key]: _named(each, key, keys[key]) for key, each in properties.items()},
    }
    if required:
        schema["required"] = [keys.get(key, key) for key in dict.fromkeys(required)]
    return schema, {alias: key for key, alias in keys.items() if alias != key}


def _named(schema: Any, key: str, alias: str) -> Any:
    """An alias may lose what tells two names apart, so the description gives the real name."""
    if alias == key or not isinstance(schema, dict):
        return schema
    return schema | {"description": f"Sent as `{key}`. {schema.get('description', '')}".strip()}


def _flatten(schema: Any, root: Json, seen: set[str], depth: int = 0) -> tuple[Json, list[str]]:
    """The properties of all the schema's branches together, and those that are always required."""
    if not isinstance(schema, dict) or depth > MAX_DEPTH:
        return {}, []
    always = list(schema.get("allOf", []))
    if (reference := schema.get("$ref")) and reference not in seen:
        seen.add(reference)
        always.append(resolve(reference, root))
    parts = [(schema.get("properties", {}), schema.get("required", []))]
    parts += [_flatten(each, root, seen, depth + 1) for each in always]
    alternatives = [*schema.get("anyOf", []), *schema.get("oneOf", [])]
    common = _merged([properties for properties, _ in parts], "allOf")
    further = [_flatten(each, root, seen, depth + 1)[0] for each in alternatives]
    return _merged([common, *further], "anyOf"), [key for _, keys in parts for key in keys]


def _merged(groups: list[Json], combinator: str) -> Json:
    """Merges groups of properties. Differing schemas of one property go under the combinator."""
    ways: dict[str, Json] = defaultdict(dict)
    for properties in groups:
        for key, each in properties.items():
            ways[key][jsontext.dumps(each)] = each
    lists = {key: list(distinct.values()) for key, distinct in ways.items()}
    return {key: {combinator: each} if each[1:] else each[0] for key, each in lists.items()}
