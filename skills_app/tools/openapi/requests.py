"""Turning a call's input into the request that its operation describes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any
from urllib.parse import quote, quote_plus

import aiohttp
from django.core.exceptions import ValidationError

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.network.validators import validate_headers
from skills_app.tools.base import ToolError
from skills_app.tools.http import as_text
from skills_app.tools.openapi import media_types, styles
from skills_app.tools.parameters import is_spelling_of

# What `allowReserved` leaves as it is. `&`, `;`, `#` and `+` would end or change the value.
_RESERVED = ":/?@!$'()*,=[]"

escaped = partial(quote, safe="")


@dataclass
class Arguments:
    """The values of `path`, `query` and `cookies` are percent-encoded, and their names are not."""

    path: dict[str, str] = field(default_factory=dict)
    query: list[tuple[str, str]] = field(default_factory=list)
    cookies: list[tuple[str, str]] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None


async def serialize_arguments(fields: dict[str, Json], input: Json) -> Arguments:
    arguments = Arguments()
    for key, value in input.items():
        encoding = fields[key]
        place, name = encoding["in"], encoding["name"]
        if place == "body":
            arguments.headers["Content-Type"], arguments.body = await _body(encoding, value)
            continue
        if value is None:
            continue
        others = [each["name"] for k, each in fields.items() if k != key and each["in"] == place]
        if place == "header":
            arguments.headers[name] = styles.as_segment(encoding, value, str)
            continue
        if place != "path" or encoding["style"] == "matrix":
            _refuse_other_parameters(encoding, value, others)
        if place == "path":
            escape = quote if encoding.get("multi_segment") else escaped
            arguments.path[name] = styles.as_segment(encoding, value, escape)
        elif place == "query":
            arguments.query += styles.as_pairs(encoding, value, _escape_for(encoding, escaped))
        else:
            arguments.cookies += styles.as_pairs(encoding, value, escaped)
    try:
        validate_headers(arguments.headers)
    except ValidationError as error:
        raise ToolError(error.messages[0]) from None
    return arguments


def joined(pairs: Iterable[tuple[str, str]], separator: str = "&") -> str:
    """Pairs whose values are already escaped, as a query or a form."""
    return separator.join(f"{escaped(name)}={text}" for name, text in pairs)


def _escape_for(encoding: Json, usual: styles.Escape) -> styles.Escape:
    return partial(quote, safe=_RESERVED) if encoding.get("allow_reserved") else usual


def _refuse_other_parameters(encoding: Json, value: Any, others: Iterable[str]) -> None:
    """An object's fields can be sent under their own names, beside a bound parameter."""
    if styles.is_spread(encoding, value):
        for name, other in product(value, others):
            if is_spelling_of(name, (other,)):
                raise ToolError(
                    f"{encoding['name']} cannot hold {other}, which is a parameter of its own."
                )


async def _body(encoding: Json, value: Any) -> tuple[str, bytes]:
    media_type = encoding.get("types", {}).get(media_types.kind_of(value), encoding["type"])
    if media_types.is_json(media_type):
        return media_type, jsontext.encode(value)
    if media_type == media_types.FORM:
        return media_type, _form(encoding.get("parts", {}), value or {}).encode()
    if media_type.startswith("multipart/"):
        writer = _multipart(media_type, encoding.get("parts", {}), value or {})
        return writer.content_type, await writer.as_bytes()
    has_charset = media_type.startswith("text/") or media_type.endswith("xml")
    return f"{media_type}; charset=utf-8" if has_charset else media_type, as_text(value).encode()


def _form(parts: Json, values: Json) -> str:
    pairs: list[tuple[str, str]] = []
    for name, value in values.items():
        if name not in parts:
            nested = {"name": name, "style": "form", "explode": True}
            pairs += styles.as_pairs(nested, {name: value}, quote_plus)
        elif "style" in parts[name]:
            pairs += _styled(name, parts[name], values, _escape_for(parts[name], quote_plus))
        elif value is not None:
            pairs.append((name, quote_plus(_content(parts[name]["type"], value))))
    return joined(pairs)


def _multipart(media_type: str, parts: Json, values: Json) -> aiohttp.MultipartWriter:
    writer = aiohttp.MultipartWriter(media_type.partition("/")[2])

    def add(name: str, text: str, headers: dict[str, str]) -> None:
        part = writer.append(text, headers)
        part.set_content_disposition("form-data", quote_fields=False, name=_part_name(name))

    for name, value in values.items():
        part = parts.get(name, {})
        headers = part.get("headers", {})
        if "style" in part:
            for pair in _styled(name, part, values, str):
                add(*pair, headers)
            continue
        for item in value if isinstance(value, list) else [value]:
            usual = media_types.JSON if isinstance(item, dict | list) else ""
            kind = part.get("type") or usual
            if item is not None:
                add(name, _content(kind, item), headers | ({"Content-Type": kind} if kind else {}))
    return writer


def _part_name(name: str) -> str:
    """The name as browsers write it: with its brackets, and with nothing that could end it."""
    return "".join(escaped(each) if each in '"\\' or each < " " else each for each in name)


def _styled(name: str, part: Json, values: Json, escape: styles.Escape) -> styles.Pairs:
    encoding = part | {"name": name}
    _refuse_other_parameters(encoding, values[name], {*part.get("others", ()), *values} - {name})
    return styles.as_pairs(encoding, values[name], escape)


def _content(media_type: str, value: Any) -> str:
    return jsontext.dumps(value) if media_types.is_json(media_type) else as_text(value)
