"""Reads the parts of a Swagger 2.0 spec that differ from OpenAPI 3 as their equivalents in that."""

from typing import Any

from sessions_app.lib.jsontext import Json
from skills_app.tools.openapi import media_types
from skills_app.tools.openapi.documents import as_list, as_mapping, resolve, stripped

_DELIMITED = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
_NOT_IN_SCHEMA = ("name", "in", "required", "description")


def is_swagger(document: Json) -> bool:
    return "openapi" not in document


def server_of(document: Json) -> str:
    host, path = stripped(document.get("host")), stripped(document.get("basePath"))
    schemes = as_list(document.get("schemes"))
    scheme = "http" if "http" in schemes and "https" not in schemes else "https"
    return f"{scheme}://{host}{path}" if host else path


def operation_of(document: Json, item: Json, node: Json) -> Json:
    """The operation with a `requestBody`, and with the parameters of its path's entry too."""
    declared = {}
    for each in (*as_list(item.get("parameters")), *as_list(node.get("parameters"))):
        parameter = as_mapping(resolve(document, each))
        place = stripped(parameter.get("in"))
        declared[place, "" if place == "body" else stripped(parameter.get("name"))] = parameter
    consumes = as_list(node.get("consumes", document.get("consumes")))
    consumes = [media_types.plain(stripped(each)) for each in consumes]
    form = {name: each for (place, name), each in declared.items() if place == "formData"}
    body = _form(form, consumes) if form else None
    if given := declared.get(("body", "")):
        media = {"schema": given.get("schema")}
        body = given | {"content": dict.fromkeys(consumes or [media_types.JSON], media)}
    parameters = [
        each | {"schema": _schema(each)} | _style(each)
        for (place, _), each in declared.items()
        if place not in ("body", "formData")
    ]
    return node | {"parameters": parameters, "requestBody": body}


def _form(fields: dict[str, Json], consumes: list[str]) -> Json:
    has_files = any(each.get("type") == "file" for each in fields.values())
    is_multipart = media_types.FORM not in consumes and (
        has_files or media_types.MULTIPART in consumes
    )
    required = [name for name, each in fields.items() if each.get("required") is True]
    properties = {
        name: _schema(each) | {"description": each.get("description")}
        for name, each in fields.items()
    }
    media = {
        "schema": {"type": "object", "properties": properties, "required": required},
        "encoding": {name: style for name, each in fields.items() if (style := _style(each))},
    }
    media_type = media_types.MULTIPART if is_multipart else media_types.FORM
    return {"required": bool(required), "content": {media_type: media}}


def _schema(parameter: Json) -> Any:
    """Outside the body, a parameter has its schema's keywords itself."""
    if parameter.get("type") == "file":
        return {"type": "string", "format": "binary"}
    if "type" not in parameter:
        return as_mapping(parameter.get("schema"))
    return {key: value for key, value in parameter.items() if key not in _NOT_IN_SCHEMA}


def _style(parameter: Json) -> Json:
    if parameter.get("type") != "array":
        return {}
    format = stripped(parameter.get("collectionFormat"))
    style = {"style": _DELIMITED[format]} if format in _DELIMITED else {}
    return style | {"explode": format == "multi"}
