"""A spec's operations, each with the input schema of its tool and the recipe for its request."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from sessions_app import jsontext
from sessions_app.jsontext import Json
from skills_app.tools.openapi.documents import Unusable, load, resolve
from skills_app.tools.openapi.schemas import MAX_DEPTH, Schemas, Sized
from skills_app.tools.sandbox.child import Rejected
from skills_app.tools.schemas import fault_of

MAX_OPERATIONS = 5000
MAX_SCHEMA_BYTES = 24_000
MAX_BYTES_IN_ALL = 24_000_000
MAX_ROUTE = 500

_METHODS = ("get", "head", "post", "put", "patch", "delete")
_READS = ("GET", "HEAD")
_STYLES = {
    "path": ("simple",),
    "header": ("simple",),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
}
_BODY_TYPES = (
    r"application/([\w.-]+\+)?json",
    r"application/x-www-form-urlencoded",
    r"multipart/form-data",
    r"text/[\w.+-]+|application/([\w.-]+\+)?xml",
)
# What a model must not set: it would change who calls, what is called or how it is framed.
_RESERVED_HEADER = re.compile(
    r"accept(-encoding)?|content-(type|length|encoding)|(proxy-)?authorization|cookie|host"
    r"|connection|upgrade|te|expect|transfer-encoding|idempotency-key|x-relay-user"
    r"|x-(http-)?method(-override)?|(x-)?forwarded.*|x-(original|rewrite)-url|.*[^\w.-].*",
    re.IGNORECASE | re.ASCII | re.DOTALL,
)


class _Field(NamedTuple):
    """One property of the tool's input."""

    recipe: Json
    node: Any
    is_required: bool
    description: str


def read(data: bytes) -> Json:
    """The sandbox's job. Each operation has the fields of a `Finding`."""
    document = load(data)
    return {"operations": _Reader(document).operations(), "server": _server_of(document)}


class _Reader:
    def __init__(self, document: Json) -> None:
        self._document, self._schemas = document, Schemas(document)

    def operations(self) -> list[Json]:
        listed = list(self._listed())
        if not listed:
            raise Rejected("The spec has no operations under `paths`.")
        if len(listed) > MAX_OPERATIONS:
            raise Rejected(f"The spec has over {MAX_OPERATIONS:,} operations.")
        self._budget = min(MAX_SCHEMA_BYTES, MAX_BYTES_IN_ALL // len(listed))
        ids = Counter(_id_of(node) for _, _, node in listed)
        return [self._operation(*each, ids) for each in listed]

    def _listed(self) -> Iterator[tuple[str, Json, Json]]:
        for path, item in _mapping(self._document.get("paths")).items():
            if path.startswith("x-"):
                continue
            if len(path) > MAX_ROUTE - 7:
                raise Rejected(f"A path is over {MAX_ROUTE - 7} characters long: {path:.60}")
            try:
                item = _mapping(resolve(self._document, item))
            except Unusable as error:
                raise Rejected(f"The path {path} cannot be read. {error}") from None
            for method in _METHODS:
                if isinstance(item.get(method), dict):
                    yield f"{method.upper()} {path}", item, item[method]

    def _operation(self, route: str, item: Json, node: Json, ids: Counter[str]) -> Json:
        id, texts = _id_of(node), [_text(node.get(key)) for key in ("summary", "description")]
        found = {
            "key": id if id and ids[id] == 1 else route,
            "route": route,
            "only_reads": route.startswith(_READS),
            "description": "\n\n".join(dict.fromkeys(filter(None, texts)))[:2000] or route,
        }
        try:
            fields = _named([*self._parameters(route, item, node), *self._body(route, node)])
            recipe = {name: each.recipe for name, each in fields.items()}
            definition = {"input_schema": self._input_schema(fields), "fields": recipe}
        except Unusable as error:
            return found | {"problem": str(error)}
        return found | {"definition": jsontext.dumps(definition)}

    def _parameters(self, route: str, item: Json, node: Json) -> Iterator[_Field]:
        in_path = re.findall(r"\{([^{}/]+)\}", route)
        declared = {("path", name): {"schema": {"type": "string"}} for name in in_path}
        for each in (*_list(item.get("parameters")), *_list(node.get("parameters"))):
            parameter = _mapping(resolve(self._document, each))
            declared[_text(parameter.get("in")), _text(parameter.get("name"))] = parameter
        for (place, name), parameter in declared.items():
            if place == "path" and name not in in_path:
                continue
            if not name or (place == "header" and _RESERVED_HEADER.fullmatch(name)):
                continue
            if field := _parameter(place, name, parameter):
                yield field

    def _body(self, route: str, node: Json) -> Iterator[_Field]:
        body = _mapping(resolve(self._document, node.get("requestBody")))
        content, is_required = _mapping(body.get("content")), body.get("required") is True
        if not content or route.startswith(_READS):
            return
        offered = {_media_type(name): _mapping(each) for name, each in content.items()}
        usable = [name for kind in _BODY_TYPES for name in offered if re.fullmatch(kind, name)]
        if not usable:
            raise Unusable(f"Its body is {min(offered):.60}, which a model cannot write.")
        schema = offered[usable[0]].get("schema")
        if re.fullmatch(_BODY_TYPES[-1], usable[0]):
            schema = {"type": "string"}
        elif not usable[0].endswith("json"):
            schema = self._form(schema)
        recipe = {"in": "body", "name": "body", "type": usable[0]}
        yield _Field(recipe, schema, is_required, _text(body.get("description")))

    def _form(self, node: Any) -> Json:
        """The form without its files."""
        form = _mapping(resolve(self._document, node))
        properties = dict(_mapping(form.get("properties")))
        for name in [name for name, each in properties.items() if self._is_file(each)]:
            if name in _list(form.get("required")):
                raise Unusable(f"It needs a file ({name:.60}), which a model cannot send.")
            del properties[name]
        return form | {"type": "object", "properties": properties}

    def _is_file(self, node: Any) -> bool:
        schema = _mapping(resolve(self._document, node))
        schema = _mapping(resolve(self._document, schema.get("items", schema)))
        return schema.get("format") == "binary" or "contentMediaType" in schema

    def _input_schema(self, fields: dict[str, _Field]) -> Json:
        schema = {
            "type": "object",
            "properties": self._deepest_that_fit(fields),
            "required": [name for name, each in fields.items() if each.is_required],
            "additionalProperties": False,
        }
        if fault := fault_of(schema):
            raise Unusable(fault[:300])
        return schema

    def _deepest_that_fit(self, fields: dict[str, _Field]) -> Json:
        best = None
        for depth in range(MAX_DEPTH + 1):
            sized = {name: self._property(each, depth) for name, each in fields.items()}
            if sum(len(name) + each.size for name, each in sized.items()) > self._budget:
                break
            best = sized
        if best is None:
            raise Unusable("It has too many parameters.")
        return {name: each.schema for name, each in best.items()}

    def _property(self, field: _Field, depth: int) -> Sized:
        converted = self._schemas.convert(field.node, depth)
        return converted.described(field.description) if depth else converted


def _parameter(place: str, name: str, parameter: Json) -> _Field | None:
    """None for an optional parameter that Relay cannot send."""
    if place not in (*_STYLES, "cookie"):
        raise Unusable(f"Its parameter {name:.60} is in {place!r:.40}, which OpenAPI 3 lacks.")
    is_required = place == "path" or parameter.get("required") is True
    styles = _STYLES.get(place, ("",))
    style = _text(parameter.get("style")) or styles[0]
    if place not in _STYLES or style not in styles:
        if is_required:
            kind = f"{style} {place}".strip()
            raise Unusable(
                f"It needs the {kind:.40} parameter {name:.60}, which Relay cannot send."
            )
        return None
    recipe = {"in": place, "name": name, "style": style}
    explode, schema = parameter.get("explode", style == "form") is True, parameter.get("schema")
    for media in _mapping(parameter.get("content")).values():
        recipe["style"], schema = "json", _mapping(media).get("schema")
    description = _text(parameter.get("description"))
    return _Field(recipe | {"explode": explode}, schema, is_required, description)


def _named(fields: list[_Field]) -> dict[str, _Field]:
    """Each by its own name or, where two share one, as `id_query`. The body keeps `body`."""
    named: dict[str, _Field] = {}
    for field in sorted(fields, key=lambda each: each.recipe["in"] != "body"):
        name = field.recipe["name"]
        while name in named:
            name += f"_{field.recipe['in']}"
        named[name] = field
    return named


def _server_of(document: Json) -> str:
    servers = _list(document.get("servers"))
    return _text(_mapping(servers[0]).get("url"))[:200] if servers else ""


def _media_type(name: str) -> str:
    name = name.partition(";")[0].strip().lower()
    return "application/json" if name in ("*/*", "application/*", "application/*+json") else name


def _id_of(node: Json) -> str:
    """No id may look like a route, which is the key of an operation that has none."""
    id = _text(node.get("operationId"))[:MAX_ROUTE]
    return "" if id.startswith(tuple(f"{each.upper()} " for each in _METHODS)) else id


def _mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""
