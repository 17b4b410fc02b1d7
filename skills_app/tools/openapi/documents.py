"""A spec's bytes as JSON values, and following the references within it."""

import json
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import yaml

from sessions_app import jsontext
from sessions_app.jsontext import Json
from skills_app.tools.sandbox.child import Rejected

MAX_VALUES = 5_000_000  # with every alias written out
MAX_REFERENCE_CHAIN = 32

_OPENS_AS_JSON = re.compile(r'[\s\ufeff]*(\{\s*"|\[)')
# YAML 1.2, which OpenAPI asks for: `no`, `on`, `12:30` and `2024-01-01` are all text.
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"[-+]?(?:(\d{1,30})|(?:\.\d+|\d+(?:\.\d*)?)(?:[eE][-+]?\d+)?)", re.ASCII)


class Unusable(Exception):
    """One operation cannot be a tool. The others still can."""


def load(data: bytes) -> Json:
    try:
        text = data.decode(json.detect_encoding(data))
        document = jsontext.parse(data) if _OPENS_AS_JSON.match(text) else _from_yaml(text)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Rejected(f"Line {line} of the spec is not UTF-8. Save the file as UTF-8.") from None
    except (ValueError, yaml.YAMLError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        if mark := getattr(error, "problem_mark", None):  # a tab or a no-break space shows here
            reason += f", near {text[max(mark.index - 20, 0) : mark.index + 10]!r}"
        raise Rejected(f"The spec cannot be read as JSON or YAML: {reason[:400]}") from None
    _check_version(document if isinstance(document, dict) else {})
    return document


def _check_version(document: Json) -> None:
    if "swagger" in document:
        raise Rejected("This is a Swagger 2.0 spec. Convert it to OpenAPI 3.0 or 3.1.")
    if "openapi" not in document:
        raise Rejected("This is not an OpenAPI spec: it has no `openapi` field.")
    if not re.match(r"3\.[01]\b", version := str(document["openapi"])[:20]):
        raise Rejected(f"The spec is OpenAPI {version}. Relay reads 3.0 and 3.1.")


def resolve(document: Json, node: Any) -> Any:
    """What the node refers to, if it is a reference. Nothing outside the document is read."""
    for _ in range(MAX_REFERENCE_CHAIN):
        if not (isinstance(node, dict) and "$ref" in node):
            return node
        node = target_of(document, node["$ref"])
    raise Unusable("Its references run in a circle.")


def target_of(document: Json, reference: Any) -> Any:
    if not (isinstance(reference, str) and reference.startswith("#/")):
        raise Unusable(f"It refers outside the spec, to {reference!s:.100}. Bundle it in one file.")
    node: Any = document
    try:
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            node = node[int(key) if isinstance(node, list) else key]
    except (LookupError, TypeError, ValueError):
        raise Unusable(f"It refers to {reference:.100}, which is not in the spec.") from None
    return node


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet. A mapping's keys and values alternate."""

    is_mapping: bool
    anchor: str | None
    values_before: int
    items: list[Any] = field(default_factory=list)

    def close(self) -> Any:
        if not self.is_mapping:
            return self.items
        if not all(isinstance(key, str) for key in self.items[::2]):
            raise ValueError("a key is not text")
        mapping = dict(zip(self.items[::2], self.items[1::2], strict=True))
        merged = mapping.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            for key, value in other.items() if isinstance(other, dict) else ():
                mapping.setdefault(key, value)
        return mapping


def _from_yaml(text: str) -> Any:
    """Built from libyaml's events: PyYAML's loaders read YAML 1.1, and have no limits."""
    stack, count = [_Open(False, None, 0)], 0
    anchors: dict[str | None, tuple[Any, int]] = {}
    for event in yaml.parse(text, yaml.CBaseLoader):
        top = stack[-1]
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event, is_key=top.is_mapping and len(top.items) % 2 == 0)
            anchors[event.anchor], count = (value, 1), count + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Open(isinstance(event, yaml.MappingStartEvent), event.anchor, count))
            if len(stack) > jsontext.MAX_DEPTH + 1:
                raise ValueError(f"nested more than {jsontext.MAX_DEPTH} levels deep")
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            value, count = stack.pop().close(), count + 1
            anchors[top.anchor] = (value, count - top.values_before)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ValueError(f"*{event.anchor} has no complete anchor before it")
            value, count = anchors[event.anchor][0], count + anchors[event.anchor][1]
        else:
            continue
        if count > MAX_VALUES:
            raise ValueError(f"with its aliases written out, it has over {MAX_VALUES:,} values")
        stack[-1].items.append(value)
    documents = [each for each in stack[0].items if each is not None]
    if len(documents) > 1:
        raise ValueError("the file holds more than one document")
    return documents[0] if documents else None


def _scalar(event: yaml.ScalarEvent, *, is_key: bool) -> Any:
    text = event.value
    if is_key or event.style or event.tag == "tag:yaml.org,2002:str":
        return jsontext.clean_text(text)
    if len(text) < 40 and (number := _NUMBER.fullmatch(text)):
        return int(text) if number[1] else jsontext.clean(float(text))
    return _WORDS.get(text, text)
