"""An operation's request body: its schema, and the media type in which each value is sent."""

import re
from typing import Any

from sessions_app.lib.jsontext import Json
from skills_app.tools.openapi import media_types
from skills_app.tools.openapi.documents import (
    Unusable,
    as_list,
    as_mapping,
    branches_of,
    resolve,
    stripped,
)

QUERY_STYLES = ("form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject")

_TEXT = {"type": "string"}
_JSON_PATCH = {
    "type": "array",
    "description": "A JSON Patch.",
    "items": {
        "type": "object",
        "properties": {
            "op": {"enum": ["add", "remove", "replace", "move", "copy", "test"]},
            "path": _TEXT,
            "from": _TEXT,
            "value": {},
        },
        "required": ["op", "path"],
    },
}


def body_of(document: Json, content: Json) -> tuple[Json, Any]:
    """The body's encoding and its schema.

    The encoding's `type` is the media type, unless `types` names another for the value's kind.
    A form's `parts` say how each of its fields is written.
    """
    offered = {media_types.plain(name): as_mapping(each) for name, each in content.items()}
    if not (usable := media_types.usable(list(offered))):
        raise Unusable(f"Its body is {min(offered):.60}, which a model cannot write.")
    best, media = usable[0], offered[usable[0]]
    if media_types.is_json(best):
        schemas = {name: offered[name].get("schema") for name in usable}
        return _json(document, {k: v for k, v in schemas.items() if media_types.is_json(k)})
    if best == media_types.ANY:
        return _any(document, media.get("schema"))
    if best in (media_types.FORM, media_types.MULTIPART):
        return _form(document, best, media)
    return {"type": best}, _TEXT


def _json(document: Json, schemas: Json) -> tuple[Json, Any]:
    """An object and a list may each have a type of their own, as two kinds of patch do."""
    by_kind: dict[str, str] = {}
    for name, schema in schemas.items():
        kinds = _kinds(document, schema)
        if name == media_types.JSON_PATCH and kinds != {"array"}:
            schemas[name], kinds = _JSON_PATCH, {"array"}  # Specs often give it the wrong schema.
        elif "merge-patch" in name:
            kinds = {"object"}
        for kind in sorted(kinds) or ("object", "array"):
            by_kind.setdefault(kind, name)
    first, *others = dict.fromkeys(by_kind.values())
    if not others:
        return {"type": first}, schemas[first]
    types = {kind: name for kind, name in by_kind.items() if name != first}
    return {"type": first, "types": types}, {"anyOf": [schemas[each] for each in (first, *others)]}


def _any(document: Json, schema: Any) -> tuple[Json, Any]:
    """A text is sent as it is, and any other value as JSON."""
    encoding: Json = {"type": media_types.JSON}
    if (kinds := _kinds(document, schema)) and "string" not in kinds:
        return encoding, schema
    text_type = media_types.BYTES if _is_file(document, schema) else media_types.TEXT
    return encoding | {"types": {"string": text_type}}, schema


def _form(document: Json, media_type: str, media: Json) -> tuple[Json, Any]:
    """The form is offered without its files."""
    branches = branches_of(document, media.get("schema"))
    fields = {k: v for each in branches for k, v in as_mapping(each.get("properties")).items()}
    files = [name for name, each in fields.items() if _is_file(document, each)]
    required = [
        name
        for each in branches_of(document, media.get("schema"), ("allOf",))
        for name in as_list(each.get("required"))
    ]
    if needed := [name for name in files if name in required]:
        raise Unusable(f"It needs a file ({needed[0]:.60}), which a model cannot send.")
    form = as_mapping(resolve(document, media.get("schema"))) | {"type": "object"}
    if files or "properties" in form:  # A field that is read-only is left out of every branch.
        hidden = {name: {"readOnly": True} for name in files}
        form["properties"] = as_mapping(form.get("properties")) | hidden
    given, parts = as_mapping(media.get("encoding")), {}
    for name in {**fields, **given}:
        part = _part(document, media_type, as_mapping(given.get(name)), fields.get(name))
        if part.get("explode") and part["style"] != "deepObject":
            is_object = _kinds(document, fields.get(name)) <= {"object"}
            part |= {"others": list(fields)} if is_object else {}
        if part and name not in files:
            parts[name] = part
    return {"type": media_type} | ({"parts": parts} if parts else {}), form


def _part(document: Json, media_type: str, given: Json, schema: Any) -> Json:
    """One entry of a form's `encoding`. It is empty where the usual way of writing applies."""
    part: Json = {}
    named_type = media_types.plain(stripped(given.get("contentType")))
    if given.keys() & {"style", "explode", "allowReserved"}:
        part = style_of(given, QUERY_STYLES)
    elif re.fullmatch(r"[\w.+-]+/[\w.+-]+", named_type, re.ASCII):
        part = {"type": named_type}
    elif media_type == media_types.FORM and _kinds(document, schema) == {"object"}:
        part = {"type": media_types.JSON}
    if media_type == media_types.MULTIPART and (headers := _fixed_headers(document, given)):
        part["headers"] = headers
    return part


def style_of(node: Json, styles: tuple[str, ...]) -> Json:
    """A parameter's or a form field's style. One that is not in `styles` counts as their first."""
    style = given if (given := stripped(node.get("style"))) in styles else styles[0]
    found = {"style": style, "explode": node.get("explode", style == "form") is True}
    return found | ({"allow_reserved": True} if node.get("allowReserved") is True else {})


def _fixed_headers(document: Json, given: Json) -> dict[str, str]:
    """The headers of a part for which the spec gives the value."""
    found = {}
    for name, header in as_mapping(given.get("headers")).items():
        schema = as_mapping(resolve(document, as_mapping(resolve(document, header)).get("schema")))
        value = schema.get("const", schema.get("default"))
        is_reserved = re.fullmatch(r"content-(?!id$|language$).*", name, re.IGNORECASE)
        line = f"{name}: {value}"
        if isinstance(value, str) and not is_reserved and re.fullmatch(r"(?a)[\w-]+: [ -~]+", line):
            found[name] = value
    return found


def _kinds(document: Json, node: Any) -> set[str]:
    """The JSON types that a schema names, apart from null. It is empty if it names none."""
    kinds = set()
    for each in branches_of(document, node):
        given = each.get("type", "object" if "properties" in each else None)
        kinds |= {kind for kind in as_list(given) or [given] if isinstance(kind, str)}
    return kinds - {"null"}


def _is_file(document: Json, node: Any) -> bool:
    schemas = branches_of(document, node)
    schemas += [item for each in schemas for item in branches_of(document, each.get("items"))]
    return any(each.get("format") == "binary" or "contentMediaType" in each for each in schemas)
