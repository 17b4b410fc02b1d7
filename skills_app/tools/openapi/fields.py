"""An operation's parameters and body, as the fields of its tool's input."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from sessions_app.lib.jsontext import Json
from skills_app.tools.openapi import media_types, routes
from skills_app.tools.openapi.bodies import QUERY_STYLES, body_of, style_of
from skills_app.tools.openapi.documents import Unusable, as_list, as_mapping, resolve, stripped

READS = ("GET", "HEAD")

_DELIMITED = ("spaceDelimited", "pipeDelimited", "tabDelimited")  # Swagger allows them anywhere.
_ESCAPED_PATH = re.compile(
    r"url.?encoded (full )?path|(may|can) (contain|include|have) (forward )?slash|%2F",
    re.IGNORECASE,
)
_STYLES = {
    "path": ("simple", "label", "matrix", *_DELIMITED),
    "header": ("simple", *_DELIMITED),
    "query": QUERY_STYLES,
    "cookie": ("form",),
}
# The ways in which specs say that a path parameter's value may have slashes.
_MULTI_SEGMENT = ("x-multi-segment", "x-ms-skip-url-encoding", "allowReserved")
# A model must not set these headers, which change the caller, the target or the message's framing.
RESERVED_HEADER = re.compile(
    r"accept(-encoding)?|content-(type|length|encoding)|(proxy-)?authorization|cookie|host"
    r"|connection|upgrade|te|expect|transfer-encoding|idempotency-key|x-relay-user"
    r"|x-(http-)?method(-override)?|(x-)?forwarded.*|x-(original|rewrite)-url|.*[^\w.-].*",
    re.IGNORECASE | re.ASCII | re.DOTALL,
)


class Field(NamedTuple):
    """One property of the tool's input."""

    encoding: Json
    node: Any
    is_required: bool
    description: str


def fields_of(document: Json, route: str, item: Json, node: Json) -> dict[str, Field]:
    """`node` is the operation, and `item` its path's entry, which may declare parameters too."""
    return _named([*_parameters(document, route, item, node), *_body(document, route, node)])


def _parameters(document: Json, route: str, item: Json, node: Json) -> Iterator[Field]:
    in_path = {routes.name_of(each): each for each in re.findall(r"\{([^{}/]+)\}", route)}
    declared = {("path", name): {"schema": {"type": "string"}} for name in in_path}
    for each in (*as_list(item.get("parameters")), *as_list(node.get("parameters"))):
        parameter = as_mapping(resolve(document, each))
        place, name = stripped(parameter.get("in")), stripped(parameter.get("name"))
        declared[place, routes.name_of(name) if place == "path" else name] = parameter
    for (place, name), parameter in declared.items():
        if place == "path" and name not in in_path:
            continue
        if not name or (place == "header" and RESERVED_HEADER.fullmatch(name)):
            continue
        if place == "cookie" and parameter.get("required") is not True:
            continue  # A cookie may say who is calling, so the model sets only those that it must.
        field = _parameter(place, name, parameter)
        if place == "path" and _is_multi_segment(document, in_path[name], parameter):
            field.encoding["multi_segment"] = True
        elif place == "path" and _ESCAPED_PATH.search(field.description):
            field.encoding["escaped_slashes"] = True
        yield field


def _is_multi_segment(document: Json, placeholder: str, parameter: Json) -> bool:
    schema = as_mapping(resolve(document, parameter.get("schema")))
    examples = [parameter.get("example"), schema.get("example"), *as_list(schema.get("enum"))]
    return (
        routes.is_greedy(placeholder)
        or any(parameter.get(key) is True for key in _MULTI_SEGMENT)
        or schema.get("format") == "path"
        or "]+/" in stripped(schema.get("pattern"))  # such as ^projects/[^/]+/topics/[^/]+$
        or any(re.fullmatch(r"[\w.-]+(/[\w.-]+)+", stripped(each)) for each in examples)
    )


def _body(document: Json, route: str, node: Json) -> Iterator[Field]:
    body = as_mapping(resolve(document, node.get("requestBody")))
    content, is_required = as_mapping(body.get("content")), body.get("required") is True
    # Some specs give every read an optional, empty form. Searches take an optional JSON body.
    is_json = any(media_types.is_json(media_types.plain(name)) for name in content)
    if content and (is_required or is_json or not route.startswith(READS)):
        encoding, schema = body_of(document, content)
        encoding = {"in": "body", "name": "body"} | encoding
        yield Field(encoding, schema, is_required, stripped(body.get("description")))


def _parameter(place: str, name: str, parameter: Json) -> Field:
    if place not in _STYLES:
        raise Unusable(f"Its parameter {name:.60} is in {place!r:.40}, which OpenAPI 3 lacks.")
    encoding = {"in": place, "name": name} | style_of(parameter, _STYLES[place])
    schema = parameter.get("schema")
    for media_type, media in as_mapping(parameter.get("content")).items():
        is_text = media_types.plain(media_type) == media_types.TEXT
        encoding["style"], schema = "text" if is_text else "json", as_mapping(media).get("schema")
    is_required = place == "path" or parameter.get("required") is True
    return Field(encoding, schema, is_required, stripped(parameter.get("description")))


def _named(fields: list[Field]) -> dict[str, Field]:
    """Keys the fields by name. A clash gets a suffix, as in `id_query`. The body keeps `body`."""
    named: dict[str, Field] = {}
    for field in sorted(fields, key=lambda each: each.encoding["in"] != "body"):
        name = field.encoding["name"]
        while name in named:
            name += f"_{field.encoding['in']}"
        named[name] = field
    return named
