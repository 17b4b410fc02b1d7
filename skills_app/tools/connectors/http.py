"""The `http` connector: one tool, `call_<id>`, for any request under a base URL."""

import re
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, get_args
from urllib.parse import unquote

import pydantic
from yarl import URL

from sessions_app.jsontext import Json
from skills_app.network.fetch import SAFE_METHODS, Request
from skills_app.network.validators import validate_url
from skills_app.tools.base import Call, LiveTool, ToolError, ToolSpec
from skills_app.tools.connectors.auth import SECRET_PATHS, Auth
from skills_app.tools.connectors.base import ConnectorType, Strict, checked_by
from skills_app.tools.http import PLACEHOLDER, send, with_json, with_query

if TYPE_CHECKING:
    from skills_app.models import Connector

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]

# What some server might read as a way up and out, once it has undone the percent-encoding.
_ESCAPE = re.compile(r"(^|/)\.\.?($|[/;])|//|\\|%2e|%2f|%5c|%25|[\0-\x1f]", re.IGNORECASE)


class Endpoint(Strict):
    method: Method
    path: Annotated[str, pydantic.Field(pattern="^/")]
    summary: str = ""

    def covers(self, method: str, path: str) -> bool:
        pattern = "[^/]+".join(map(re.escape, PLACEHOLDER.split(self.path)[::2]))
        return method == self.method and re.fullmatch(pattern, path) is not None


class HttpConnector(ConnectorType):
    type: ClassVar = "http"
    address_field: ClassVar = "baseUrl"
    secret_paths: ClassVar = SECRET_PATHS

    baseUrl: Annotated[str, checked_by(validate_url)]
    description: str = ""
    auth: Auth = Auth()
    endpoints: list[Endpoint] = []

    def tools(self, connector: "Connector") -> list[LiveTool]:
        return [CallTool(connector, self)]


class CallTool(LiveTool):
    def __init__(self, connector: "Connector", config: HttpConnector) -> None:
        listing = [f"{each.method} {each.path} {each.summary}".strip() for each in config.endpoints]
        description = "\n".join([config.description or f"Call the API of {connector}.", *listing])
        methods = dict.fromkeys(each.method for each in config.endpoints) or get_args(Method)
        schema = {
            "type": "object",
            "properties": {
                "method": {"type": "string", "enum": list(methods)},
                "path": {"type": "string", "description": "Starts with a slash."},
                "query": {"type": "object"},
                "body": {"description": "Sent as JSON."},
            },
            "required": ["method", "path"],
            "additionalProperties": False,
        }
        name = f"call_{connector.slug}"
        self.spec = ToolSpec(name, description, schema, "by_method", connector.policy)
        self.target, self.secrets = config.baseUrl, config.auth.secrets
        self._config, self._base = config, URL(config.baseUrl)
        self._prefix = self._base.raw_path.rstrip("/")

    async def run(self, input: Json, call: Call) -> Any:
        method, url = input["method"], self._url_of(input["path"])
        if not self._reaches(method, url):
            raise ToolError(f"{method} {input['path']} is not among this connector's endpoints.")
        request = Request(
            method,
            with_query(url, input.get("query", {})),
            self._config.auth.headers,
            may_follow=lambda next_url: self._reaches(method, next_url),
        )
        if "body" in input and method not in SAFE_METHODS:
            request = with_json(request, input["body"])
        return await send(request, call)

    def _url_of(self, given: str) -> URL:
        path, _, query = given.partition("?")
        if _ESCAPE.search(unquote(path)):
            raise ToolError("The path must stay under the connector's base URL.")
        relative = URL("/" + path.removeprefix("/").replace("#", "%23")).raw_path
        url = self._base.with_path(self._prefix + relative, encoded=True, keep_query=True)
        asked = URL.build(query_string=query).query
        return with_query(url, {key: asked.getall(key) for key in asked})

    def _reaches(self, method: str, url: URL) -> bool:
        if url.origin() != self._base.origin() or not url.raw_path.startswith(self._prefix + "/"):
            return False
        path, endpoints = unquote(url.raw_path.removeprefix(self._prefix)), self._config.endpoints
        listed = not endpoints or any(each.covers(method, path) for each in endpoints)
        return listed and not _ESCAPE.search(path)
