"""The `http` connector: a REST API under one base URL, with or without an OpenAPI spec.

Its tools are `call_<id>`, which makes any request, and one for each operation in the spec.
"""

import asyncio
import functools
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, get_args
from urllib.parse import unquote

import pydantic
from yarl import URL

from sessions_app.database import in_thread
from sessions_app.lib.jsontext import Json
from skills_app.network.fetch import SAFE_METHODS, Reply, Request
from skills_app.network.validators import same_origin, validate_url
from skills_app.tools.base import Call, LiveTool, ToolError, ToolSpec
from skills_app.tools.connectors.auth import SignedInTool, SignsIn, check_accepted
from skills_app.tools.connectors.base import Discovery, Finding, Picks, Strict, checked_by
from skills_app.tools.http import exchange, send, with_json, with_query
from skills_app.tools.openapi.paths import PathTemplate
from skills_app.tools.openapi.requests import Arguments, joined, serialize_arguments
from skills_app.tools.openapi.routes import covers, may_mean, names_in, splits
from skills_app.tools.parameters import is_spelling_of, without_parameter
from skills_app.tools.sandbox import pool

if TYPE_CHECKING:
    from skills_app.models import Connector, DiscoveredTool

MAX_SPEC_BYTES = 20 * 2**20
MAX_SPEC_SECONDS = 45
MAX_ENDPOINTS = 200
MAX_PATH_CHARACTERS = 8000
MAX_PATH_SEGMENTS = 100

Address = Annotated[str, checked_by(validate_url)]
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]

# Sequences that a server might treat as path traversal after it has decoded the path.
_ESCAPE = re.compile(r"(^|/)\.\.?($|[/;])|//|\\|%2e|%2f|%5c|%25|[\0-\x1f]", re.IGNORECASE)
_PLAIN_PATH = re.compile(r"/[^?%;]*")
_OTHER_PLACE = {"query": "body", "body": "query"}


class Endpoint(Strict):
    method: Method
    path: Annotated[str, pydantic.Field(pattern="^/", max_length=500)]
    summary: str = ""

    @functools.cached_property
    def route(self) -> str:
        return f"{self.method} {self.path}"


class HttpConnector(SignsIn):
    type: ClassVar = "http"
    title: ClassVar = "HTTP API"
    summary: ClassVar = "Any REST API. With an OpenAPI spec, each operation is a typed tool."
    address_field: ClassVar = "baseUrl"

    baseUrl: Address = pydantic.Field(title="Base URL", description="No call ever leaves it.")
    description: str = pydantic.Field("", description="Tells the model what the API is for.")
    openApiUrl: Address | None = pydantic.Field(
        None, title="OpenAPI URL", description="Optional. You can also upload a spec after saving."
    )
    endpoints: list[Endpoint] = pydantic.Field(
        [],
        max_length=MAX_ENDPOINTS,
        description="Optional. Only these may be called, as in: GET /orders/{id} One order",
    )
    operations: Picks = None

    def tools(self, connector: "Connector", found: list["DiscoveredTool"]) -> list[LiveTool]:
        found = [each for each in found if self.lists(each.route)]
        typed: list[LiveTool] = [OperationTool(connector, self, each) for each in found]
        # `call_<id>` must not bypass the admin's selection of operations, or one tool's settings.
        is_curated = self.operations is not None or any(each.own_settings for each in found)
        return typed if is_curated and not self.endpoints else [CallTool(connector, self), *typed]

    def lists(self, route: str) -> bool:
        return not self.endpoints or any(covers(each.route, route) for each in self.endpoints)

    async def test(self, connector: "Connector") -> str:
        request = self.auth.request("GET", URL(self.baseUrl), max_bytes=0)
        status = (await self._exchange(connector, request)).status
        check_accepted(status)
        if status >= 500 and status != 501:
            raise ToolError(f"The server answered with a fault of its own: HTTP {status}.")
        if self.openApiUrl:
            await self._fetch_spec(connector, self.openApiUrl, max_bytes=0)
        usual = " Many APIs have nothing at their base URL." if status >= 400 else ""
        return f"The server answered HTTP {status}.{usual}"

    async def discover(self, connector: "Connector") -> Discovery | None:
        if not self.openApiUrl:
            return None
        data = await self._fetch_spec(connector, self.openApiUrl, MAX_SPEC_BYTES)
        return await self.read_spec(connector, data)

    async def _fetch_spec(self, connector: "Connector", url: str, max_bytes: int) -> bytes:
        if same_origin(self.baseUrl, url):
            request = self.auth.request("GET", URL(url), max_bytes=max_bytes)
            reply = await self._exchange(connector, request)
        else:
            reply = await exchange(Request("GET", URL(url), max_bytes=max_bytes), connector.tenant)
        if reply.status != 200:
            raise ToolError(f"The spec could not be fetched: its URL answered HTTP {reply.status}.")
        return reply.body

    async def _exchange(self, connector: "Connector", request: Request) -> Reply:
        async def attempt(bearer: dict[str, str]) -> Reply:
            reply = await exchange(_with_headers(request, bearer), connector.tenant)
            if bearer:
                check_accepted(reply.status)
            return reply

        return await self.signed_in(connector, attempt)

    async def read_spec(self, connector: "Connector", data: bytes) -> Discovery:
        if len(data) > MAX_SPEC_BYTES:
            raise ToolError(f"The spec is over the limit of {MAX_SPEC_BYTES // 2**20} MiB.")
        job = "skills_app.tools.openapi.operations:read"
        spec = await pool.run(connector.tenant_id, job, data, seconds=MAX_SPEC_SECONDS, reuse=False)
        prefix = re.sub(r"^\w+://[^/]*", "", spec["server"]).rstrip("/")
        fits = "{" in prefix or self.baseUrl.partition("?")[0].rstrip("/").endswith(prefix)
        notes = [] if fits else [f"Check the base URL: the spec's server ends in {prefix}."]
        if spec["ways_to_sign_in"] and not self.signs_in(connector):
            notes.append(f"To sign in, the API takes {' or '.join(spec['ways_to_sign_in'])}.")
        return Discovery([Finding(**each) for each in spec["operations"]], " ".join(notes))

    def signs_in(self, connector: "Connector") -> bool:
        return self.auth.type != "none" or any(self.secrets) or bool(connector.user_token)


class UnderBaseUrl(SignedInTool):
    def __init__(self, connector: "Connector", config: HttpConnector) -> None:
        super().__init__(connector, config)
        self._config, self._base = config, URL(config.baseUrl)
        self._prefix = self._base.raw_path.rstrip("/")

    async def _send(self, request: Request, call: Call) -> Any:
        is_read = request.method in SAFE_METHODS

        async def attempt(bearer: dict[str, str]) -> Any:
            if bearer and not is_read:  # Renewing the token may have taken a while.
                await call.recheck()
            return await send(_with_headers(request, bearer), call)

        may_repeat = is_read or self.spec.policy.idempotent
        return await self._config.signed_in(self._connector, attempt, call, lambda: may_repeat)

    async def _routes(self, method: str, **filters: bool) -> list[str]:
        """The routes of the spec's operations with this method, including those not in use."""
        if not self._connector.discovered_at:
            return []
        rows = self._connector.discovered.filter(route__startswith=method, **filters)
        return await in_thread(lambda: list(rows.values_list("route", flat=True)))

    def _at(self, raw_path: str) -> URL:
        if len(raw_path) > MAX_PATH_CHARACTERS:
            raise ToolError(f"The path is over {MAX_PATH_CHARACTERS:,} characters long.")
        if unquote(raw_path).count("/") > MAX_PATH_SEGMENTS:
            raise ToolError(f"The path has over {MAX_PATH_SEGMENTS} parts.")
        if _ESCAPE.search(unquote(raw_path)):
            raise ToolError("The path must stay under the connector's base URL.")
        return self._base.with_path(self._prefix + raw_path, encoded=True, keep_query=True)

    def _path_of(self, url: URL) -> str | None:
        """The URL's path from the base URL on, if it is under that."""
        if url.origin() != self._base.origin() or not url.raw_path.startswith(self._prefix + "/"):
            return None
        path = unquote(url.raw_path.removeprefix(self._prefix))
        return None if _ESCAPE.search(path) else path


class CallTool(UnderBaseUrl):
    def __init__(self, connector: "Connector", config: HttpConnector) -> None:
        super().__init__(connector, config)
        listing = [f"{each.route} {each.summary}".strip() for each in config.endpoints]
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
        self.target = config.baseUrl

    async def run(self, input: Json, call: Call) -> Any:
        self._refuse_unchecked_values(input)
        method, url = input["method"], self._url_of(input["path"], input.get("query", {}))
        # An operation's own tool has other parameter names and its own totals, so a second way to
        # the operation could pass by a rule or double a limit.
        policy = self.spec.policy
        only = {} if policy.bind or policy.rules or policy.limits else {"own_settings": True}
        reserved = await self._routes(method, **only)
        if not self._reaches(method, url, reserved):
            raise ToolError("This request is not among this connector's endpoints.")
        request = self._config.auth.for_call(call).request(
            method,
            url,
            may_follow=lambda next_url: self._reaches(method, next_url, reserved),
        )
        if input.get("body") or ("body" in input and method not in SAFE_METHODS):
            request = with_json(request, input["body"])
        return await self._send(request, call)

    def _refuse_unchecked_values(self, input: Json) -> None:
        """A value that the policy reads or binds may be given only where the policy looks."""
        checked = {*self.spec.read_paths, *self.spec.bound_paths.values()}
        places = {each[0] for each in checked} & {"path", "query", *({"body"} & input.keys())}
        if places and not _PLAIN_PATH.fullmatch(input["path"]):
            raise ToolError(
                "Start the path with a slash, and write it with no '?', '%' or ';'. "
                "Put its parameters in `query`."
            )
        for place, *rest in checked:  # Many servers merge the query and the body.
            other = _OTHER_PLACE.get(place, "")
            is_open = rest and isinstance(input.get(other), dict) and (other, *rest) not in checked
            if is_open and any(is_spelling_of(name, tuple(rest)) for name in input[other]):
                raise ToolError(f"Give {rest[0]} only in `{place}`, and not in `{other}`.")

    def _url_of(self, given: str, parameters: Json) -> URL:
        # The link to a next page is a whole URL.
        start = f"{self._base.origin()}{self._prefix}/"
        path, _, query = given.removeprefix(start).partition("?")
        if _ESCAPE.search(unquote(path)):
            raise ToolError("The path must stay under the connector's base URL.")
        url = self._at(URL("/" + path.removeprefix("/").replace("#", "%23")).raw_path)
        return with_query(url, _by_name(URL.build(query_string=query).query.items()) | parameters)

    def _reaches(self, method: str, url: URL, reserved: list[str]) -> bool:
        if (path := self._path_of(url)) is None:
            return False
        requested = f"{method} {path}"
        return self._config.lists(requested) and not any(
            may_mean(each, requested) for each in reserved
        )


class OperationTool(UnderBaseUrl):
    def __init__(
        self, connector: "Connector", config: HttpConnector, row: "DiscoveredTool"
    ) -> None:
        super().__init__(connector, config)
        self._method, _, self._path = row.route.partition(" ")
        self._fields = row.definition["fields"]
        schema = self._without_fixed(row.definition["input_schema"])
        if row.definition.get("credentials") and (config.signs_in(connector) or row.user_token):
            for path in row.definition["credentials"]:
                schema = without_parameter(schema, tuple(path))
        if self._method in SAFE_METHODS:
            self.spec = ToolSpec(row.name, row.description, schema, "none", row.policy_in_effect)
        else:
            self.spec = ToolSpec(row.name, row.description, schema, "some", row.policy_for_writes)
        self.target = f"{config.baseUrl} {row.route} {self._fields}"

    async def run(self, input: Json, call: Call) -> Any:
        arguments = await serialize_arguments(self._fields, input)
        auth = self._config.auth.for_call(call)
        request = Request(
            self._method,
            await self._url_of(arguments),
            _with_cookies(auth.headers | arguments.headers, arguments.cookies),
            arguments.body,
            may_follow=lambda next_url: self._path_of(next_url) is not None,
            secret_query=auth.secretQuery,
        )
        return await self._send(request, call)

    async def _url_of(self, arguments: Arguments) -> URL:
        template = PathTemplate(f"{self._method} {self._path}", self._fields.values())
        keys = _checked_by(self.spec)
        checked = {each["name"] for key, each in self._fields.items() if key in keys}
        path, _, query = template.fill(arguments.path, checked).partition("?")
        url = with_query(self._at(path), _by_name(URL(f"?{query}", encoded=True).query.items()))
        if arguments.path:
            routes = await self._rivals()
            if other := await asyncio.to_thread(template.other_route, path, routes):
                raise ToolError(f"With these values the request is another operation: {other}.")
        added = joined(pair for pair in arguments.query if pair[0] not in url.query)
        query = "&".join(filter(None, (url.raw_query_string, added)))
        return URL(f"{url.with_query(None)}?{query}", encoded=True) if added else url

    async def _rivals(self) -> list[str]:
        """The routes that no value may lead to.

        One that only spells this route in pieces is harmless, unless a policy tells them apart.
        """
        own, routes = f"{self._method} {self._path}", await self._routes("")
        names = {*names_in(own)}
        pieces = {
            each: {*names_in(each)} - names for each in routes if each.count("{") > len(names)
        }
        if not (twins := {each for each in pieces if splits(each, own)}):
            return routes
        shared = ToolSpec("", "", {}, "none", self._connector.policy)
        twins -= {*await self._routes(self._method, own_settings=True)}
        twins = {each for each in twins if _checked_by(shared).isdisjoint(pieces[each])}
        return [each for each in routes if each not in twins]

    def _without_fixed(self, schema: Json) -> Json:
        """Removes the parameters that the connector sends itself, such as an API key."""
        fixed = {("header", name.lower()) for name in self._config.auth.headers}
        fixed |= {
            ("query", name.lower()) for name in (*self._base.query, *self._config.auth.secretQuery)
        }
        fixed |= {("cookie", name) for name in _cookie_names(self._config.auth.headers)}
        requested = {
            key: each
            for key, each in schema["properties"].items()
            if (self._fields[key]["in"], self._fields[key]["name"].lower()) not in fixed
        }
        required = [key for key in schema["required"] if key in requested]
        return schema | {"properties": requested, "required": required}


def _checked_by(spec: ToolSpec) -> set[str]:
    """The parameters that the tool's policy reads or binds."""
    return {each[0] for each in (*spec.read_paths, *spec.bound_paths.values())}


def _cookie_names(headers: dict[str, str]) -> list[str]:
    cookies = ";".join(value for name, value in headers.items() if name.lower() == "cookie")
    return [each.partition("=")[0].strip().lower() for each in cookies.split(";")]


def _with_cookies(headers: dict[str, str], cookies: list[tuple[str, str]]) -> dict[str, str]:
    """The cookies are added to the connector's own, and never replace one of those."""
    taken = _cookie_names(headers)
    if not (added := joined((pair for pair in cookies if pair[0].lower() not in taken), "; ")):
        return headers
    name = next((each for each in headers if each.lower() == "cookie"), "Cookie")
    return headers | {name: "; ".join(filter(None, (headers.get(name), added)))}


def _with_headers(request: Request, headers: dict[str, str]) -> Request:
    """These replace any that the request has under the same names, in whatever case."""
    names = {name.lower() for name in headers}
    kept = {name: value for name, value in request.headers.items() if name.lower() not in names}
    return replace(request, headers=kept | headers)


def _by_name(pairs: Any) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return values
