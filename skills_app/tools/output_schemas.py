"""JSON Schemas for a run's answer: checking a schema, and checking an answer against it."""

import itertools
from typing import Any

import jsonschema_rs
from django.core.exceptions import ValidationError

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.drafts import as_2020_12
from skills_app.tools.schemas import bytes_for_each_pattern

MAX_BYTES = 2**16


def _compile(schema: Json, bytes_per_pattern: int | None = None) -> Any:
    """Patterns may look around, as Pydantic's and Zod's do. They only ever run in the sandbox."""
    return jsonschema_rs.validator_for(
        schema if "$schema" in schema else as_2020_12(schema),
        offline=True,
        validate_formats=True,
        pattern_options=jsonschema_rs.FancyRegexOptions(size_limit=bytes_per_pattern),
    )


def validate_output_schema(schema: object) -> None:
    if not isinstance(schema, dict):
        raise ValidationError("It must be a JSON Schema, written as an object.")
    if (size := len(jsontext.encode(schema))) > MAX_BYTES:
        raise ValidationError(f"It has {size:,} bytes. The limit is {MAX_BYTES:,}.")
    try:
        _compile(schema, bytes_for_each_pattern(schema))
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = str(getattr(error, "message", error))[:500]
        raise ValidationError(f"This is not a usable JSON Schema: {reason}") from None


def may_be_costly(schema_text: str) -> bool:
    """Checking the format `regex` compiles a text of the answer as a pattern."""
    return '"regex"' in schema_text


def problem(schema_text: str, output_text: str) -> str | None:
    errors = _compile(jsontext.decode(schema_text)).iter_errors(jsontext.decode(output_text))
    found = (
        f"{'.'.join(map(str, error.instance_path))[:300] or 'answer'}: {error.message[-300:]}"
        for error in itertools.islice(errors, 5)
    )
    return "; ".join(found) or None
