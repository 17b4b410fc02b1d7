"""The media types in which a model can write a request's body."""

import re
from typing import Any

JSON = "application/json"
JSON_PATCH = "application/json-patch+json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
BYTES = "application/octet-stream"
TEXT = "text/plain"
ANY = "*/*"

_JSON = r"application/([\w.-]+\+)?json|text/json"
_BY_PREFERENCE = (
    JSON,
    # Unlike a merge patch, it changes one item of a list without dropping the others.
    r"application/strategic-merge-patch\+json",
    _JSON,
    re.escape(ANY),
    FORM,
    MULTIPART,
    r"text/[\w.+-]+|application/([\w.-]+\+)?xml",
    r"application/([\w.-]+\+|x-)?(yaml|ndjson|jsonl|jsonlines|graphql|sql|jwt|toml|sparql-\w+)",
    BYTES,
)
_RANGES = {"application/*": ANY, "application/*+json": JSON, "text/*": TEXT}


def plain(name: str) -> str:
    """The type without its parameters. Of a list of types, it is the first."""
    name = re.split("[;,]", name)[0].strip().lower()
    return _RANGES.get(name, name)


def usable(names: list[str]) -> list[str]:
    """The plain types that a model can write, best first."""
    found = (name for pattern in _BY_PREFERENCE for name in names if re.fullmatch(pattern, name))
    return list(dict.fromkeys(found))


def is_json(name: str) -> bool:
    return bool(re.fullmatch(_JSON, name))


def kind_of(value: Any) -> str:
    """The key under which a body's `types` names the media type for such a value."""
    kinds: dict[type, str] = {dict: "object", list: "array", str: "string"}
    return kinds.get(type(value), "")
