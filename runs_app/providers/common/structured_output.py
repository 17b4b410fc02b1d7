"""Using a model API's own structured output, which takes only a part of JSON Schema.

This only makes a fitting answer likelier. The model is also told the whole schema, and the engine
checks its answer against that, so a schema or a server that cannot be used here still works.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from cachetools import TTLCache

from runs_app.providers.base import Answer, Provider, ProviderError, Request
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.drafts import as_2020_12

ANTHROPIC_MAX_OPTIONAL = 24
ANTHROPIC_MAX_UNIONS = 16

_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_OPENAI_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minItems", "maxItems"),
)
# Without one of these keywords, the rest of a schema might rule out every answer that fits.
_ESSENTIAL = {
    *("allOf", "if", "dependentSchemas", "patternProperties", "minProperties", "prefixItems"),
    *("$dynamicRef", "unevaluatedProperties"),
}
_DEFINITION = re.compile(r"#/\$defs/([\w.-]+)")
_ABOUT_FORMAT = re.compile(r"schema|grammar|response_format|output_config", re.IGNORECASE)


class _Inexpressible(Exception):
    """The schema has no form that constrained decoding takes."""


class _Subset:
    """A schema with closed objects, and without the constraints that an API does not enforce."""

    def __init__(self, schema: Json, bounds: tuple[str, ...] = ()) -> None:
        self._root, self._bounds = as_2020_12(schema), bounds
        self._definitions: Json = {}
        self.optional = self.unions = 0
        self.is_recursive = False
        self.schema = self._convert(self._root)
        if self._definitions:
            self.schema["$defs"] = self._definitions

    def _convert(self, node: Any) -> Json:
        if not isinstance(node, dict) or _ESSENTIAL & node.keys():
            raise _Inexpressible
        branches = node.get("anyOf") or node.get("oneOf")
        if (branches or "$ref" in node) and node.keys() & {"properties", "required", "items"}:
            raise _Inexpressible
        if "$ref" in node:
            return self._reference(node["$ref"])
        kept = {key: node[key] for key in ("description",) if key in node}
        self.unions += bool(branches) or isinstance(node.get("type"), list)
        if branches:
            return kept | {"anyOf": [self._convert(each) for each in branches]}
        values = [node["const"]] if "const" in node else node.get("enum", [])
        if "type" not in node or any(isinstance(each, dict | list) for each in values):
            raise _Inexpressible
        kept |= {key: node[key] for key in ("type", "enum", "const", *self._bounds) if key in node}
        if node.get("format") in _FORMATS:
            kept["format"] = node["format"]
        if "array" in node["type"]:
            kept["items"] = self._convert(node.get("items"))
        return kept | self._object(node) if "object" in node["type"] else kept

    def _object(self, node: Json) -> Json:
        properties, required = node.get("properties", {}), node.get("required", [])
        is_open = node.get("additionalProperties", not properties) is not False
        if is_open or not properties.keys() >= set(required):
            raise _Inexpressible
        self.optional += len(properties) - len(required)
        converted = {name: self._convert(each) for name, each in properties.items()}
        return {"properties": converted, "required": required, "additionalProperties": False}

    def _reference(self, reference: str) -> Json:
        if reference == "#":
            self.is_recursive = True
        elif not (found := _DEFINITION.fullmatch(reference)):
            raise _Inexpressible
        elif (name := found[1]) in self._definitions:
            self.is_recursive |= self._definitions[name] is None
        else:
            self._definitions[name] = None  # It is being converted.
            self._definitions[name] = self._convert(self._root.get("$defs", {}).get(name))
        return {"$ref": reference}


def _subset(schema: Json, bounds: tuple[str, ...] = ()) -> _Subset | None:
    try:
        return _Subset(schema, bounds)
    except (_Inexpressible, RecursionError, TypeError):  # Draft 4 gives some keywords other types.
        return None


def anthropic_format(schema: Json | None) -> Json | None:
    """The value of `output_config.format`, if the schema has one."""
    if schema is None or not (subset := _subset(schema)) or subset.is_recursive:
        return None
    if subset.optional > ANTHROPIC_MAX_OPTIONAL or subset.unions > ANTHROPIC_MAX_UNIONS:
        return None
    return {"type": "json_schema", "schema": subset.schema}


def openai_format(schema: Json | None) -> Json | None:
    """The Responses API's `text.format`. Strict mode needs every property to be required."""
    if schema is None or schema.get("type") != "object":
        return None
    if not (subset := _subset(schema, _OPENAI_BOUNDS)) or "anyOf" in subset.schema:
        return {"type": "json_object"}
    named = {"type": "json_schema", "name": "answer"}
    return named | {"schema": subset.schema, "strict": not subset.optional}


class DropsRefusedFormat(Provider):
    """Asks again without structured output if the server refuses it, and remembers that a while."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._refused: TTLCache[int, bool] = TTLCache(256, 3600)

    async def warm(self) -> None:
        await self._provider.warm()

    async def stream(self, request: Request, answer: Answer, say: Callable[[str], None]) -> None:
        if request.output_schema is None:
            return await self._provider.stream(request, answer, say)
        key = hash((request.model, bool(request.tools), jsontext.encode(request.output_schema)))
        if key not in self._refused:
            try:
                return await self._provider.stream(request, answer, say)
            except ProviderError as error:
                if answer.has_prompt_count or not _may_be_about_format(error):
                    raise
        await self._provider.stream(replace(request, output_schema=None), answer, say)
        self._refused.setdefault(key, True)
        return None


def _may_be_about_format(error: ProviderError) -> bool:
    """Servers word a refusal in many ways, and some answer 500 to a schema they cannot compile."""
    if type(error) is not ProviderError or not error.detail:
        return False
    return not error.passing or bool(_ABOUT_FORMAT.search(error.detail))
