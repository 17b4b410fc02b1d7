"""The document's JSON Schema, for editors. It is derived from the sections' serializers."""

from typing import Any

import msgspec
from rest_framework import serializers

from relay_site.api.as_code.contents import SECTIONS
from relay_site.api.as_code.sections import Section
from relay_site.api.as_code.specs import Spec
from sessions_app.auth.callers import Caller
from sessions_app.lib.jsontext import Json
from skills_app.models.providers import ModelEntry
from skills_app.tools.connectors.base import connector_types
from skills_app.tools.policy_settings import SHAPES

# The fields that a serializer takes as any JSON, and whose shape is checked elsewhere.
_SHAPES: Json = SHAPES | {"models": list[ModelEntry], "spec": Spec}
_TYPES = (
    (serializers.BooleanField, "boolean"),
    (serializers.IntegerField, "integer"),
    (serializers.FloatField | serializers.DecimalField, "number"),
    (serializers.CharField, "string"),
    (serializers.DictField, "object"),
    (serializers.ListField | serializers.ListSerializer, "array"),
)
_LIMITS = {"min_value": "minimum", "max_value": "maximum"}


def schema_of(caller: Caller) -> Json:
    schemas, definitions = msgspec.json.schema_components(list(_SHAPES.values()))
    shapes = dict(zip(_SHAPES, schemas, strict=True))
    for each in definitions.values():
        each.pop("description", None)  # Docstrings are not for the document's authors.
        for inner in each["properties"].values():
            if "pattern" in inner:  # ECMAScript has neither \A nor \Z.
                inner["pattern"] = inner["pattern"].replace(r"\A", "^").replace(r"\Z", "$")
    sections = {kind.key: _section(kind(caller, {}), shapes) for kind in SECTIONS}
    sections["connectors"]["items"]["allOf"] = _connector_configs(definitions)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Relay configuration",
        "type": "object",
        "properties": sections,
        "additionalProperties": False,
        "$defs": definitions,
    }


def _section(section: Section, shapes: Json) -> Json:
    entry = _object(section.serializer, shapes)
    return entry if section.is_single else {"type": "array", "items": entry}


def _object(serializer: Any, shapes: Json) -> Json:
    fields = serializer.fields.items()
    return {
        "type": "object",
        "properties": {name: shapes.get(name) or _field(each, shapes) for name, each in fields},
        "required": [name for name, each in fields if each.required],
        "additionalProperties": False,
    }


def _field(field: Any, shapes: Json) -> Json:
    schema: Json = next(({"type": name} for kind, name in _TYPES if isinstance(field, kind)), {})
    if isinstance(field, serializers.Serializer):
        schema = _object(field, shapes)
    elif isinstance(field, serializers.ChoiceField):
        schema = {"enum": [*field.choices, *[""] * field.allow_blank, *[None] * field.allow_null]}
    elif schema.get("type") == "array":
        schema["items"] = _field(field.child, shapes)
    for option, keyword in _LIMITS.items():
        if (limit := getattr(field, option, None)) is not None:
            schema[keyword] = limit if isinstance(limit, int) else float(limit)
    if field.allow_null and "type" in schema:
        schema["type"] = [schema["type"], "null"]
    return schema | ({"description": str(field.help_text)} if field.help_text else {})


def _connector_configs(definitions: Json) -> list[Json]:
    branches = []
    for name, kind in connector_types().items():
        config = kind.model_json_schema()
        config.pop("description", None)
        definitions |= config.pop("$defs", {})
        condition = {"properties": {"type": {"const": name}}, "required": ["type"]}
        branches.append({"if": condition, "then": {"properties": {"config": config}}})
    return branches
