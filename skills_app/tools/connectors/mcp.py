"""The `mcp` connector: each tool of a server that speaks MCP over streamable HTTP."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar

import msgspec
import pydantic
from django.db.models import QuerySet
from django.utils.crypto import salted_hmac
from yarl import URL

from sessions_app.database import in_thread
from sessions_app.lib import jsontext
from sessions_app.lib.background import spawn
from sessions_app.lib.jsontext import Json
from sessions_app.models import Tenant
from skills_app.configuration import discovery
from skills_app.network.allowlist import allowlist_of
from skills_app.network.fetch import Request, with_secrets
from skills_app.network.validators import validate_url
from skills_app.tools import mcp_sessions
from skills_app.tools.base import Call, LiveTool, ToolError, ToolSpec
from skills_app.tools.connectors.auth import SignedInTool, SignsIn
from skills_app.tools.connectors.base import Discovery, Finding, Picks, checked_by, config_of
from skills_app.tools.http import exchange, headers_for
from skills_app.tools.mcp_schemas import checkable
from skills_app.tools.mcp_sessions import Handshake, SessionLost
from skills_app.tools.sandbox import pool

if TYPE_CHECKING:
    from skills_app.models import Connector, DiscoveredTool, McpSession
    from skills_app.tools.mcp_client import McpConnection

MAX_DEFINITION_CHARACTERS = 64_000
VALIDATION_SECONDS = 20
CLOSING_SECONDS = 5
SESSION_LOST = (
    "The server had lost its session, so Relay opened a new one for this call. "
    "Whatever the server remembered from earlier calls may be gone."
)

T = TypeVar("T")


class McpConnector(SignsIn):
    type: ClassVar = "mcp"
    title: ClassVar = "MCP server"
    summary: ClassVar = "The tools of a Model Context Protocol server, kept up to date."
    address_field: ClassVar = "url"
    refreshes_itself: ClassVar = True

    url: Annotated[str, checked_by(validate_url)] = pydantic.Field(
        title="URL", description="Its streamable HTTP endpoint, which often ends in /mcp."
    )
    operations: Picks = None

    def tools(self, connector: "Connector", found: list["DiscoveredTool"]) -> list[LiveTool]:
        return [McpTool(each, self) for each in found]

    async def test(self, connector: "Connector") -> str:
        return f"Connected. Tools on the server: {len(await self._listed(connector))}."

    async def discover(self, connector: "Connector") -> Discovery:
        return await self.validated(connector, await self._listed(connector))

    async def connection(self, tenant: Tenant, headers: dict[str, str]) -> "McpConnection":
        # The SDK takes a second to load, which the event loop cannot spare.
        client = await asyncio.to_thread(importlib.import_module, "skills_app.tools.mcp_client")
        url = str(with_secrets(URL(self.url), self.auth.secretQuery))
        return client.McpConnection(allowlist_of(tenant), url, headers)

    async def validated(self, connector: "Connector", listed: list[Json]) -> Discovery:
        aside = [self.finding(each) for each in listed if "problem" in each]
        listed = [each for each in listed if "problem" not in each]
        found, job = list(map(self.finding, listed)), "skills_app.tools.mcp_schemas:faults"
        texts = [each.definition for each in found]
        faults = await pool.run(connector.tenant_id, job, texts, seconds=VALIDATION_SECONDS)
        return Discovery([*map(_validated, listed, found, faults), *aside])

    def finding(self, tool: Json) -> Finding:
        """Includes the URL, so that a tool of the same name on another server counts as changed."""
        if "problem" in tool:
            return Finding(tool["name"][:500], problem=tool["problem"][:300])
        definition = jsontext.dumps({"server": self.url, **tool})
        return Finding(tool["name"][:500], tool.get("description", ""), definition)

    async def converse(
        self,
        connector: "Connector",
        headers: dict[str, str],
        work: Callable[["McpConnection"], Awaitable[T]],
        call: Call | None = None,
    ) -> T:
        """Do the work in the MCP session of the call's session, or else in one of its own.

        If the server has forgotten the session, the work starts again in a new one, but never
        once it has sent a tool call.
        """
        tenant = call.tenant if call else connector.tenant

        async def open() -> Handshake:
            opened = await (await self.connection(tenant, headers)).handshake()
            is_end_users = bool(call and call.user_token)
            return msgspec.structs.replace(opened, url=self.url, is_end_users=is_end_users)

        async def work_in(handshake: Handshake) -> T:
            async with (await self.connection(tenant, headers)).open(handshake) as server:
                return await work(server)

        async def open_within_limit() -> Handshake:
            if (opened := await open()).session_id:
                spawn(_close_all(await in_thread(mcp_sessions.take_surplus, connector)))
            return opened

        if not (call and call.session_id):
            handshake = await open()
            try:
                return await work_in(handshake)
            finally:
                spawn(self.close(tenant, headers, handshake))
        key = mcp_sessions.Key(connector.pk, call.session_id, self._owner(call))
        handshake = await mcp_sessions.resume_or_open(connector, key, open_within_limit)
        with suppress(SessionLost):
            return await work_in(handshake)
        fresh = await mcp_sessions.resume_or_open(connector, key, open_within_limit, lost=handshake)
        if handshake.session_id:
            call.notices.append(SESSION_LOST)
        return await work_in(fresh)

    async def close(self, tenant: Tenant, headers: dict[str, str], handshake: Handshake) -> None:
        """Tell the server that a session has ended. If that fails, the server must expire it."""
        if not handshake.session_id or handshake.url != self.url:
            return
        named = {"Mcp-Session-Id": handshake.session_id, "Mcp-Protocol-Version": handshake.version}
        query = self.auth.secretQuery
        request = Request("DELETE", URL(self.url), headers | named, max_bytes=0, secret_query=query)
        with suppress(ToolError, TimeoutError):
            await asyncio.wait_for(exchange(request, tenant), CLOSING_SECONDS)

    def _owner(self, call: Call) -> str:
        """Calls share an MCP session only if the server sees the same user and credentials."""
        facts = [self.url, self.auth.model_dump(), call.user_id, call.user_token]
        return salted_hmac("mcp session", jsontext.encode(facts), algorithm="sha256").hexdigest()

    async def _listed(self, connector: "Connector") -> list[Json]:
        async def attempt(bearer: dict[str, str]) -> list[Json]:
            headers = self.auth.headers | bearer
            return await self.converse(connector, headers, lambda server: server.tools())

        return await self.signed_in(connector, attempt)


async def close_idle_sessions(waiting: QuerySet) -> None:
    """`waiting` holds the ids of Relay's sessions that wait for an answer, and so are not idle."""
    while rows := await in_thread(mcp_sessions.take_idle, waiting):
        await _close_all(rows)


async def _close_all(rows: list["McpSession"]) -> None:
    await asyncio.gather(*map(_close, rows))


async def _close(row: "McpSession") -> None:
    config, handshake = config_of(row.connector), mcp_sessions.handshake_of(row)
    # An end user's token is erased with its run, and the tenant's must not stand in for it.
    if isinstance(config, McpConnector) and not handshake.is_end_users:
        tenant, headers = row.connector.tenant, config.auth.headers
        with suppress(ToolError):
            await config.signed_in(
                row.connector, lambda bearer: config.close(tenant, headers | bearer, handshake)
            )


def _validated(tool: Json, found: Finding, fault: str) -> Finding:
    if len(found.definition) > MAX_DEFINITION_CHARACTERS or found.key != tool["name"]:
        return Finding(found.key, problem="Its name or its definition is too long.")
    return Finding(found.key, found.description, problem=fault[:300]) if fault else found


class McpTool(SignedInTool):
    """Always counts as having side effects, since a server's read-only hint cannot be trusted."""

    def __init__(self, row: "DiscoveredTool", config: McpConnector) -> None:
        super().__init__(row.connector, config)
        schema = checkable(row.definition["input_schema"])
        self.spec = ToolSpec(row.name, row.description, schema, "some", row.policy_for_writes)
        self.target = f"{config.url} {row.digest}"
        self._row, self._config = row, config

    async def run(self, input: Json, call: Call) -> Any:
        row, config, has_called = self._row, self._config, False
        # The SDK sends only floats as numbers, and the call must have exactly the approved input.
        if (sent := jsontext.rounded(input)) != input:
            raise ToolError("The call was not sent. Give each fraction at most 15 digits.")

        async def call_if_unchanged(server: "McpConnection") -> Any:
            nonlocal has_called
            # Servers seldom announce a change, so compare the tool's definition before each call.
            listed = await server.tools()
            now = next((config.finding(each) for each in listed if each["name"] == row.key), None)
            if not now or now.digest != row.digest:
                raise _Changed(listed)
            await call.recheck()
            has_called = True
            return await server.call(
                row.key, sent, call.images, is_redacted=bool(self.spec.policy.redact)
            )

        async def attempt(bearer: dict[str, str]) -> Any:
            headers = headers_for(call, config.auth.for_call(call).headers | bearer)
            return await config.converse(row.connector, headers, call_if_unchanged, call)

        try:
            return await config.signed_in(row.connector, attempt, call, lambda: not has_called)
        except _Changed as changed:
            # A server may show one end user other tools than the tenant's, so theirs are not kept.
            if not call.user_token:
                found = await config.validated(row.connector, changed.listed)
                await discovery.keep(row.connector, found, actor=discovery.SERVER)
            raise


class _Changed(ToolError):
    def __init__(self, listed: list[Json]) -> None:
        super().__init__("The call did not run: the server has changed or withdrawn this tool.")
        self.listed = listed
