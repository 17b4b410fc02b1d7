"""The operations of a connector's uploaded spec, as the document holds them."""

from typing import Annotated, Any, Literal

import msgspec
from django.core.exceptions import ValidationError
from msgspec import Meta
from rest_framework import serializers

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.configuration.discovery.store import WITHDRAWN
from skills_app.models import Connector
from skills_app.tools.connectors.base import Discovery, Finding
from skills_app.tools.openapi.fields import READS, RESERVED_HEADER
from skills_app.tools.schemas import validate_schema

_Route = Annotated[str, Meta(pattern=r"^(GET|HEAD|POST|PUT|PATCH|DELETE) ", max_length=500)]


class _Strict(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A misspelt field is refused."""


class _Field(msgspec.Struct):
    place: Literal["path", "query", "header", "cookie", "body"] = msgspec.field(name="in")
    name: str


class _Schema(msgspec.Struct):
    properties: dict[str, Any]
    required: list[str]
    additionalProperties: bool


class _Definition(msgspec.Struct):
    """The parts of an operation's definition that decide what a model can send."""

    input_schema: _Schema
    fields: dict[str, _Field]
    credentials: list[Annotated[list[str], Meta(min_length=1, max_length=2)]] = []


class Operation(_Strict):
    operation: Annotated[str, Meta(min_length=1, max_length=500)]
    route: _Route
    description: Annotated[str, Meta(max_length=2000)] = ""
    problem: Annotated[str, Meta(max_length=500)] = ""
    definition: dict[str, Any] = {}


class Spec(_Strict):
    file: Annotated[str, Meta(min_length=1, max_length=200)]
    operations: Annotated[list[Operation], Meta(max_length=5000)]


class SpecField(serializers.Field):
    """It takes only operations that reading a spec could have given."""

    def to_internal_value(self, data: Any) -> Json:
        try:
            spec = msgspec.convert(data, Spec)
        except msgspec.ValidationError as error:
            raise serializers.ValidationError(str(error).replace("`$", "`spec")) from None
        if len({each.operation for each in spec.operations}) < len(spec.operations):
            raise serializers.ValidationError("An operation is listed twice.")
        for each in spec.operations:
            if problem := not each.problem and _problem_of(each.definition):
                raise serializers.ValidationError(f"{each.operation}: {problem}")
        spec.operations.sort(key=lambda each: each.operation)
        return msgspec.to_builtins(spec)


def _problem_of(given: Json) -> str:
    try:
        definition = msgspec.convert(given, _Definition)
        validate_schema(given["input_schema"])
    except msgspec.ValidationError as error:
        return str(error).replace("`$", "`definition")
    except ValidationError as error:
        return error.messages[0]
    schema, fields = definition.input_schema, definition.fields
    if schema.additionalProperties or schema.properties.keys() != fields.keys():
        return "Its input_schema must have its `fields` as properties, and allow no others."
    headers = (each.name for each in fields.values() if each.place == "header")
    reserved = next(filter(RESERVED_HEADER.fullmatch, headers), None)
    return "" if reserved is None else f"A model may not set the header {reserved:.60}."


def spec_of(connector: Connector) -> Json | None:
    if not connector.uploaded:
        return None
    operations = [
        {"operation": row.key, "route": row.route}
        | ({"description": row.description} if row.description else {})
        | ({"problem": row.problem} if row.problem else {"definition": row.definition})
        for row in connector.discovered.exclude(problem=WITHDRAWN)
    ]
    operations.sort(key=lambda each: each["operation"])
    return {"file": connector.uploaded, "operations": operations}


def discovery_of(spec: Json) -> Discovery:
    return Discovery(list(map(_finding_of, spec["operations"])))


def _finding_of(operation: Json) -> Finding:
    problem, route = operation.get("problem", ""), operation["route"]
    definition = {} if problem else operation["definition"]
    description, text = operation.get("description", ""), jsontext.dumps(definition)
    return Finding(
        operation["operation"], description, text, route, problem, route.startswith(READS)
    )
