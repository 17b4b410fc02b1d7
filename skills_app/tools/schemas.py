"""JSON Schemas for tool input: compiled offline, with patterns that run in linear time."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

import jsonschema_rs
from django.core.exceptions import ValidationError

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.drafts import as_2020_12
from skills_app.tools.parameters import undeclared

# Limits on all of a schema's patterns. A dozen characters can compile to megabytes, under the GIL.
MAX_PATTERN_CHARACTERS = 5000
MAX_PATTERN_BYTES = 2**25
MAX_REFERENCES = 2000  # the time to compile a chain of them grows with its square

UNDECLARED = "the tool has no such parameter"

_PATTERN_ADVICE = ". A pattern cannot look around, refer back, or repeat so often that it is vast."
_REFERENCE = re.compile(r'"\$(?:ref|dynamicRef|recursiveRef)":')
_COSTLY = ("$ref", "$dynamicRef", "$recursiveRef", "pattern", "patternProperties")


def compile_schema(schema: Json, bytes_per_pattern: int | None = None) -> Any:
    options = jsonschema_rs.RegexOptions(size_limit=bytes_per_pattern)
    if "$schema" not in schema:  # It may be in any dialect, so read it as the model is shown it.
        schema = as_2020_12(schema)
    return jsonschema_rs.validator_for(schema, offline=True, pattern_options=options)


def may_be_costly(schema_text: str) -> bool:
    """With references or patterns, a short schema can take any time and memory."""
    return any(f'"{word}"' in schema_text for word in _COSTLY)


@functools.lru_cache(4096)
def _validator(schema_text: str) -> Any:
    return compile_schema(jsontext.decode(schema_text))


@functools.lru_cache(4096)
def _in_2020_12(schema_text: str) -> Json:
    return as_2020_12(jsontext.decode(schema_text))


def _matches(pattern: str, name: str) -> bool:
    return _validator(jsontext.dumps({"pattern": pattern})).is_valid(name)


def fits(schema_text: str, input_text: str) -> bool:
    """Whether the input is valid by the schema alone, which may let undeclared parameters pass."""
    return _validator(schema_text).is_valid(jsontext.decode(input_text))


def problem(schema_text: str, input_text: str) -> str | None:
    validator, input = _validator(schema_text), jsontext.decode(input_text)
    if validator.is_valid(input):
        paths = itertools.islice(undeclared(input, _in_2020_12(schema_text), _matches), 5)
        return "; ".join(f"{'.'.join(each)[:300]}: {UNDECLARED}" for each in paths) or None
    return "; ".join(
        f"{'.'.join(map(str, error.instance_path)) or 'input'}: {error.message[:300]}"
        for error in itertools.islice(validator.iter_errors(input), 5)
    )


def validate_schema(schema: object) -> None:
    """Raises ValidationError. The limits make this cheap enough to run outside the sandbox."""
    if fault := fault_of(schema, bytes_for_each_pattern(schema)):
        raise ValidationError(fault)


def bytes_for_each_pattern(schema: object) -> int:
    """How large each may compile. Raises ValidationError if the schema is too costly to compile."""
    if len(_REFERENCE.findall(jsontext.dumps(schema))) > MAX_REFERENCES:
        raise ValidationError(f"It has over {MAX_REFERENCES:,} references.")
    patterns = list(_patterns_in(schema))
    if sum(map(len, patterns)) > MAX_PATTERN_CHARACTERS:
        raise ValidationError(f"Its patterns have over {MAX_PATTERN_CHARACTERS:,} characters.")
    return MAX_PATTERN_BYTES // max(len(patterns), 4)


def fault_of(schema: object, bytes_per_pattern: int | None = None) -> str:
    """Why a tool cannot use this schema, if so. Outside the sandbox, pass `bytes_per_pattern`."""
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        return 'A tool\'s input must be a JSON Schema of type "object".'
    try:
        compile_schema(schema, bytes_per_pattern)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = str(getattr(error, "message", error))
        advice = _PATTERN_ADVICE if reason.endswith('"regex"') else ""
        return f"This is not a usable JSON Schema: {reason}{advice}"
    return ""


def _patterns_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("pattern"), str):
            yield node["pattern"]
        if isinstance(node.get("patternProperties"), dict):
            yield from node["patternProperties"]
        node = list(node.values())
    for each in node if isinstance(node, list) else ():
        yield from _patterns_in(each)
