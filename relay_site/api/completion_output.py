"""The ways in which a request to OpenAI's chat API asks for typed output."""

from typing import Any

from rest_framework import serializers

from runs_app.run_requests import check_output_schema
from sessions_app.errors import invalid
from sessions_app.lib.jsontext import Json


class ToolChoice(serializers.JSONField):
    def to_internal_value(self, choice: Any) -> Any:
        match choice:
            case "auto" | "none":
                return choice
            case {"type": "function", "function": {"name": str(name)}} if name:
                return choice
        raise serializers.ValidationError("Choose auto or none, or name one of the functions.")


def forced_function(body: Json) -> str:
    choice = body.get("tool_choice")
    return choice["function"]["name"] if isinstance(choice, dict) else ""


def output_schema_of(body: Json) -> Json | None:
    """A forced function is an older way to ask for typed output. No model is offered it."""
    if name := forced_function(body):
        for tool in body.get("tools") or ():
            if isinstance(function := tool.get("function"), dict) and function.get("name") == name:
                return _described(function.get("parameters", {"type": "object"}), function, "tools")
        raise invalid("tool_choice", "It must name one of the request's tools.")
    match body.get("response_format") or {"type": "text"}:
        case {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return {"type": "object"}
        case {"type": "json_schema", "json_schema": {"schema": schema} as format}:
            return _described(schema, format, "response_format")
    problem = "Its type must be text, json_object, or json_schema with a json_schema.schema."
    raise invalid("response_format", problem)


def _described(schema: Any, wrapper: Json, field: str) -> Json:
    """Clients move a schema's description to the object around it, and the model needs it."""
    check_output_schema(schema, field)
    description = wrapper.get("description")
    return {"description": description} | schema if isinstance(description, str) else schema
