"""Reads a spec's operations: each tool's input schema, and how to encode its input in a request."""

from collections import Counter
from collections.abc import Iterator

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.openapi import security, swagger
from skills_app.tools.openapi.documents import (
    Unusable,
    as_list,
    as_mapping,
    load,
    resolve,
    stripped,
)
from skills_app.tools.openapi.fields import READS, Field, fields_of
from skills_app.tools.openapi.schemas import MAX_DEPTH, Schemas, Sized
from skills_app.tools.sandbox.child import Rejected
from skills_app.tools.schemas import fault_of

MAX_OPERATIONS = 5000
MAX_SCHEMA_BYTES = 24_000
MAX_BYTES_IN_ALL = 24_000_000
MAX_ROUTE = 500

_METHODS = ("get", "head", "post", "put", "patch", "delete")


def read(data: bytes) -> Json:
    """Runs in the sandbox. Each operation has the fields of a `Finding`."""
    document = load(data)
    return {
        "operations": _Reader(document).operations(),
        "server": _server_of(document)[:200],
        "ways_to_sign_in": security.ways_to_sign_in(document),
    }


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
        for path, item in as_mapping(self._document.get("paths")).items():
            if path.startswith("x-"):
                continue
            if len(path) > MAX_ROUTE - 7:
                raise Rejected(f"A path is over {MAX_ROUTE - 7} characters long: {path:.60}")
            try:
                item = as_mapping(resolve(self._document, item))
            except Unusable as error:
                raise Rejected(f"The path {path} cannot be read. {error}") from None
            for method in _METHODS:
                if isinstance(item.get(method), dict):
                    yield f"{method.upper()} {path}", item, item[method]

    def _operation(self, route: str, item: Json, node: Json, ids: Counter[str]) -> Json:
        id, texts = _id_of(node), [stripped(node.get(key)) for key in ("summary", "description")]
        found = {
            "key": id if id and ids[id] == 1 else route,
            "route": route,
            "only_reads": route.startswith(READS),
            "description": "\n\n".join(dict.fromkeys(filter(None, texts)))[:2000] or route,
        }
        try:
            if swagger.is_swagger(self._document):
                item, node = {}, swagger.operation_of(self._document, item, node)
            fields = fields_of(self._document, route, item, node)
            encoding = {name: each.encoding for name, each in fields.items()}
            definition: Json = {"input_schema": self._input_schema(fields), "fields": encoding}
            if credentials := list(security.credentials_in(self._document, node, fields)):
                definition["credentials"] = credentials
        except Unusable as error:
            return found | {"problem": str(error)}
        return found | {"definition": jsontext.dumps(definition)}

    def _input_schema(self, fields: dict[str, Field]) -> Json:
        schema = {
            "type": "object",
            "properties": self._deepest_that_fit(fields),
            "required": [name for name, each in fields.items() if each.is_required],
            "additionalProperties": False,
        }
        if fault := fault_of(schema):
            raise Unusable(fault[:300])
        return schema

    def _deepest_that_fit(self, fields: dict[str, Field]) -> Json:
        best = None
        for depth in range(MAX_DEPTH + 1):
            sized = {name: self._property(each, depth) for name, each in fields.items()}
            if sum(len(name) + each.size for name, each in sized.items()) > self._budget:
                break
            best = sized
        if best is None:
            raise Unusable("It has too many parameters.")
        return {name: each.schema for name, each in best.items()}

    def _property(self, field: Field, depth: int) -> Sized:
        converted = self._schemas.convert(field.node, depth)
        return converted.described(field.description) if depth else converted


def _server_of(document: Json) -> str:
    if swagger.is_swagger(document):
        return swagger.server_of(document)
    servers = as_list(document.get("servers"))
    return stripped(as_mapping(servers[0]).get("url")) if servers else ""


def _id_of(node: Json) -> str:
    """No id may look like a route, which is the key of an operation that has none."""
    id = stripped(node.get("operationId"))[:MAX_ROUTE]
    return "" if id.startswith(tuple(f"{each.upper()} " for each in _METHODS)) else id
