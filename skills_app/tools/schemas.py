"""JSON Schemas for tool input: compiled offline, with patterns that run in linear time."""

import functools
import itertools
from typing import Any

import jsonschema_rs
from django.core.exceptions import ValidationError

from sessions_app import jsontext
from sessions_app.jsontext import Json


def compile_schema(schema: Json) -> Any:
    return jsonschema_rs.validator_for(
        schema, offline=True, pattern_options=jsonschema_rs.RegexOptions()
    )


def has_references(schema_text: str) -> bool:
    """With them, a short schema can take exponential time."""
    return any(f'"${word}"' in schema_text for word in ("ref", "dynamicRef", "recursiveRef"))


@functools.lru_cache(4096)
def _validator(schema_text: str) -> Any:
    return compile_schema(jsontext.decode(schema_text))


def problem(schema_text: str, input_text: str) -> str | None:
    validator, input = _validator(schema_text), jsontext.decode(input_text)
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
