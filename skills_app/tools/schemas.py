"""JSON Schemas for tool input: compiled offline, with patterns that run in linear time."""

import itertools
from typing import Any

import jsonschema_rs
from django.core.exceptions import ValidationError

from sessions_app.jsontext import Json


def compile_schema(schema: Json) -> Any:
    return jsonschema_rs.validator_for(
        schema, offline=True, pattern_options=jsonschema_rs.RegexOptions()
    )


def problem(validator: Any, input: Json) -> str | None:
    """What is wrong with the input, for a model or a reviewer to read."""
    if validator.is_valid(input):
        return None
    return "; ".join(
        f"{'.'.join(map(str, error.instance_path)) or 'input'}: {error.message[:300]}"
        for error in itertools.islice(validator.iter_errors(input), 5)
    )


def validate_schema(schema: object) -> None:
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise ValidationError('A tool\'s input must be a JSON Schema of type "object".')
    try:
        compile_schema(schema)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = getattr(error, "message", error)
        raise ValidationError(f"This is not a usable JSON Schema: {reason}") from None
