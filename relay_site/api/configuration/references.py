"""Named references, such as `${TOOL_REFUND_HEADERS_AUTHORIZATION}`, which stand for secrets.

Replies hold a reference wherever a secret is stored. A record that is copied to another tenant
therefore cannot lose a header unnoticed: it is refused until the value is given.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

from sessions_app.lib.jsontext import Json
from skills_app.network.validators import same_origin
from skills_app.tools.connectors.base import object_at

Path = tuple[str, ...]

# It may be a part of the secret, as in `Bearer ${TOKEN}`.
REFERENCE = re.compile(r"\$\{(\w+)\}", re.ASCII)
# The spellings of shells and CI systems, such as `$TOKEN` and `${TOKEN:-none}`.
_OTHER_SPELLING = re.compile(r"\$\{(?!\w+\})|(?:\A| )\$[A-Z][A-Z0-9_]*\Z", re.ASCII)
# The fields that decide where a secret is sent, and those whose keys only look like such fields.
_ADDRESS = re.compile(r"url\Z|\Aissuer\Z|\Atype\Z", re.IGNORECASE)
_FREE_FORM = ("input_schema", "bind", "lookups", "spec")


def has_misspelt_reference(text: str) -> bool:
    return bool(_OTHER_SPELLING.search(text))


def filled(text: str, values: dict[str, str]) -> str:
    return REFERENCE.sub(lambda found: values.get(found[1], found[0]), text)


def names_for(place: Path) -> tuple[str, str]:
    """The usual name of the secret in this place, and one for when two places share that."""
    words = "_".join(each for each in place if each not in ("", "http", "config"))
    name = re.sub(r"[^A-Z0-9]+", "_", words.upper())
    return name, f"{name}_{hashlib.sha256(repr(place).encode()).hexdigest()[:6].upper()}"


def texts_at(body: Json, paths: Iterable[Path]) -> dict[Path, str]:
    """The texts at these paths. Where a path leads to an object, each of its values is one."""
    found: dict[Path, Any] = {}
    for path in paths:
        value = object_at(body, list(path[:-1])).get(path[-1])
        if isinstance(value, dict):
            found |= {(*path, key): each for key, each in value.items()}
        else:
            found[path] = value
    return {path: each for path, each in found.items() if each and isinstance(each, str)}


def with_texts(body: Json, texts: dict[Path, str]) -> Json:
    """A copy of the body with these texts replaced."""
    body = dict(body)
    for (*parents, last), text in texts.items():
        inner = body
        for key in parents:
            inner[key] = dict(inner[key])
            inner = inner[key]
        inner[last] = text
    return body


def has_same_addresses(stored: Json, given: Json, *, is_whole: bool) -> bool:
    """Whether the given record sends its secrets where the stored one does.

    A whole record must have the very same URLs. A partial update may change paths and queries.
    """
    old, new = dict(_addresses(stored)), dict(_addresses(given))
    if is_whole:
        return all(old.get(path, "") == new.get(path, "") for path in (*old, *new))
    pairs = [(old.get(path, ""), each) for path, each in new.items()]
    return all(one == other or same_origin(one, other) for one, other in pairs)


def _addresses(body: Json, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in body.items():
        if isinstance(value, dict) and key not in _FREE_FORM:
            yield from _addresses(value, (*path, key))
        elif isinstance(value, str) and _ADDRESS.search(key) and not REFERENCE.search(value):
            yield (*path, key), value
