"""Parses an OpenAPI spec, and follows the references within it."""

import re
from typing import Any
from urllib.parse import unquote

import webencodings
import yaml

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.openapi import yaml12
from skills_app.tools.parameters import COMBINATORS
from skills_app.tools.sandbox.child import Rejected

MAX_REFERENCE_CHAIN = 32

_OPENS_AS_JSON = re.compile(r'[\s\ufeff]*(\{\s*"|\[)')


class Unusable(Exception):
    """One operation cannot be a tool. The others still can."""


def load(data: bytes) -> Json:
    try:
        text, _ = webencodings.decode(data, webencodings.UTF8, errors="strict")
        document = jsontext.parse(text) if _OPENS_AS_JSON.match(text) else yaml12.parse(text)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Rejected(f"Line {line} of the spec is not UTF-8. Save the file as UTF-8.") from None
    except (ValueError, yaml.YAMLError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        if mark := getattr(error, "problem_mark", None):  # a tab or a no-break space shows here
            reason += f", near {text[max(mark.index - 20, 0) : mark.index + 10]!r}"
        raise Rejected(f"The spec cannot be read as JSON or YAML: {reason[:400]}") from None
    _check_version(document if isinstance(document, dict) else {})
    return document


def _check_version(document: Json) -> None:
    if "openapi" not in document and str(document.get("swagger")) in ("2.0", "2"):
        return
    if "openapi" not in document:
        raise Rejected("This is not an OpenAPI spec: it has no `openapi` or `swagger: 2.0`.")
    if not re.match(r"3\.[01]\b", version := str(document["openapi"])[:20]):
        raise Rejected(f"The spec is OpenAPI {version}. Relay reads 3.0 and 3.1, and Swagger 2.0.")


def resolve(document: Json, node: Any) -> Any:
    """What the node refers to, if it is a reference. Nothing outside the document is read."""
    for _ in range(MAX_REFERENCE_CHAIN):
        if not (isinstance(node, dict) and "$ref" in node):
            return node
        node = target_of(document, node["$ref"])
    raise Unusable("Its references run in a circle.")


def branches_of(document: Json, node: Any, keys: tuple[str, ...] = COMBINATORS) -> list[Json]:
    """The schema, and all those that it refers to or combines with these keywords."""
    found: dict[int, Json] = {}
    pending = [node]
    for each in pending:  # The list grows as it is read.
        if isinstance(each, dict) and id(each) not in found:
            found[id(each)] = each
            pending += [branch for key in keys for branch in as_list(each.get(key))]
            pending += [target_of(document, each["$ref"])] if "$ref" in each else []
    return list(found.values())


def target_of(document: Json, reference: Any) -> Any:
    if not (isinstance(reference, str) and reference.startswith("#/")):
        raise Unusable(f"It refers outside the spec, to {reference!s:.100}. Bundle it in one file.")
    node: Any = document
    try:
        for segment in unquote(reference).split("/")[1:]:
            key = segment.replace("~1", "/").replace("~0", "~")
            node = node[int(key) if isinstance(node, list) else key]
    except (LookupError, TypeError, ValueError):
        raise Unusable(f"It refers to {reference:.100}, which is not in the spec.") from None
    return node


def as_mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def stripped(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""
