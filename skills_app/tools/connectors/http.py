"""The `http` connector: a REST API under one base URL, with or without an OpenAPI spec."""

import functools
import re
from typing import TYPE_CHECKING, Annotated, ClassVar

import pydantic
from yarl import URL

from skills_app.network.fetch import Request
from skills_app.network.validators import same_origin, validate_url
from skills_app.tools.base import LiveTool, ToolError
from skills_app.tools.connectors.auth import SignsIn, check_accepted
from skills_app.tools.connectors.base import Discovery, Finding, Picks, Strict, checked_by
from skills_app.tools.connectors.http_tools import CallTool, Method, OperationTool
from skills_app.tools.http import exchange
from skills_app.tools.openapi.routes import covers
from skills_app.tools.sandbox import pool

if TYPE_CHECKING:
    from skills_app.models import Connector, DiscoveredTool

MAX_SPEC_BYTES = 20 * 2**20
MAX_SPEC_SECONDS = 45
MAX_ENDPOINTS = 200

Address = Annotated[str, checked_by(validate_url)]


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
        # `call_<id>` must not be a way round the admin's picks, or round one tool's settings.
        is_curated = self.operations is not None or any(each.own_settings for each in found)
        return typed if is_curated and not self.endpoints else [CallTool(connector, self), *typed]

    def lists(self, route: str) -> bool:
        return not self.endpoints or any(covers(each.route, route) for each in self.endpoints)

    async def test(self, connector: "Connector") -> str:
        request = Request("GET", URL(self.baseUrl), self.auth.headers, max_bytes=0)
        status = (await exchange(request, connector.tenant)).status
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
        headers = self.auth.headers if same_origin(self.baseUrl, url) else {}
        request = Request("GET", URL(url), headers, max_bytes=max_bytes)
        reply = await exchange(request, connector.tenant)
        if reply.status != 200:
            raise ToolError(f"The spec could not be fetched: its URL answered HTTP {reply.status}.")
        return reply.body

    async def read_spec(self, connector: "Connector", data: bytes) -> Discovery:
        if len(data) > MAX_SPEC_BYTES:
            raise ToolError(f"The spec is over the limit of {MAX_SPEC_BYTES // 2**20} MiB.")
        job = "skills_app.tools.openapi.operations:read"
        spec = await pool.run(connector.tenant_id, job, data, seconds=MAX_SPEC_SECONDS, reuse=False)
        prefix = re.sub(r"^\w+://[^/]*", "", spec["server"]).rstrip("/")
        fits = "{" in prefix or self.baseUrl.partition("?")[0].rstrip("/").endswith(prefix)
        note = "" if fits else f"Check the base URL: the spec's server ends in {prefix}."
        return Discovery([Finding(**each) for each in spec["operations"]], note)
