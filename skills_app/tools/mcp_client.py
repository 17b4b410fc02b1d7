"""One conversation with an MCP server, using the official SDK and the outbound network guard."""

import asyncio
import contextlib
import logging
import random
from collections.abc import AsyncIterator
from typing import Any, Self

import aiohttp
import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client
from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND, Implementation
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from yarl import URL

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.network.allowlist import HostAllowlist
from skills_app.network.fetch import explained
from skills_app.network.guard import session
from skills_app.network.transport import AiohttpTransport
from skills_app.tools.base import OutcomeUnknown, ToolError
from skills_app.tools.connectors.auth import check_accepted
from skills_app.tools.http import REFUSALS
from skills_app.tools.mcp_middleware import Middleware
from skills_app.tools.mcp_replies import TrimmedReply
from skills_app.tools.mcp_results import images_of, output_of
from skills_app.tools.mcp_sessions import Handshake, SessionLost

MAX_BYTES = 4 * 2**20  # of all the replies in one conversation
MAX_TOOLS = 1000
MAX_PAGES = 100
SESSION_HEADER = "mcp-session-id"

_DEFINITION = {"name", "title", "description", "input_schema", "output_schema", "annotations"}

# The SDK would log what a tenant's failing server sent. Relay reports that to the tenant instead.
for _name in ("mcp", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class McpConnection:
    """Use each one for a single `handshake` or `open`."""

    def __init__(self, allowlist: HostAllowlist, url: str, headers: dict[str, str]) -> None:
        self._url, self._headers = url, headers
        self._transport = _Transport(session(allowlist, once=True))

    async def handshake(self) -> Handshake:
        """Agrees on a version of the protocol, and opens a session if the server keeps any."""
        async with self._connected({}) as client:
            # The SDK only queues the handshake's last message, and drops it if it closes first.
            is_modern = client.protocol_version in MODERN_PROTOCOL_VERSIONS
            if not is_modern:
                await self._transport.is_initialized.wait()
            tasks = None if is_modern else client.server_capabilities.tasks
            has_tasks = bool(tasks and tasks.requests and tasks.requests.tools)
            session_id = "" if is_modern else self._transport.session_id
            return Handshake(client.protocol_version, is_modern, has_tasks, session_id)

    @contextlib.asynccontextmanager
    async def open(self, handshake: Handshake) -> AsyncIterator[Self]:
        """Continues from the handshake. Any exception inside the block is raised as a ToolError."""
        self._middleware = Middleware(handshake)
        headers = {SESSION_HEADER: handshake.session_id} if handshake.session_id else {}
        mode = handshake.version if handshake.is_modern else "legacy"
        try:
            async with self._connected(headers, mode=mode, middleware=[self._middleware]) as client:
                # The SDK numbers requests from 1. Servers route replies by these numbers, so
                # conversations that share a session would get each other's.
                dispatcher: Any = client.session._dispatcher
                dispatcher._next_id = random.randrange(2**10, 2**31 - 2**10)
                self._client = client
                yield self
        except ToolError as error:
            # The protocol says 404, but many servers answer 400 to a session that they forgot.
            if self._transport.status in (400, 404) and not self._transport.call_statuses:
                raise SessionLost(str(error)) from None
            raise

    @contextlib.asynccontextmanager
    async def _connected(
        self, headers: dict[str, str], **options: Any
    ) -> AsyncIterator[mcp.Client]:
        http = httpx2.AsyncClient(
            transport=self._transport,
            headers={"User-Agent": "Relay"} | self._headers | headers,
            timeout=httpx2.Timeout(None, connect=10),
            trust_env=False,
        )
        client = mcp.Client(
            streamable_http_client(
                self._url, http_client=http, terminate_on_close=False, max_sse_event_size=MAX_BYTES
            ),
            client_info=Implementation(name="Relay", version="1"),
            cache=None,
            validate_tool_results=False,  # it would run the server's patterns on our event loop
            **options,
        )
        try:
            async with http, client:
                yield client
        except Exception as error:
            raise self._failure(_first(error)) from None

    async def tools(self) -> list[Json]:
        """A tool that cannot be used has only its `name` and a `problem`."""
        listed, cursor, problems = [], None, self._middleware.problems
        for _ in range(MAX_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            listed += page.tools
            if len(listed) + len(problems) > MAX_TOOLS:
                break
            if not (cursor := page.next_cursor):
                options: Json = {"mode": "json", "include": _DEFINITION, "exclude_none": True}
                usable = [each.model_dump(**options) for each in listed]
                unusable = [{"name": name, "problem": why} for name, why in problems.items()]
                return [jsontext.clean(each) for each in (*usable, *unusable)]
        raise ToolError(f"The server lists over {MAX_TOOLS:,} tools, or over {MAX_PAGES} pages.")

    async def call(self, name: str, input: Json, images: list[bytes], *, is_redacted: bool) -> Any:
        """Call `tools` first, which learns how each tool must be called. It adds to `images`."""
        result = await self._client.call_tool(name, input)
        images += images_of(result)
        return output_of(result, is_redacted=is_redacted)

    def _failure(self, error: BaseException) -> ToolError:
        if isinstance(error, ToolError):
            return error
        kind = OutcomeUnknown if self._may_have_run(error) else ToolError
        transport = self._transport
        if kind is ToolError:
            check_accepted(transport.status)
        if transport.received > MAX_BYTES:
            return kind(f"The server sent more than {MAX_BYTES // 2**20} MiB.")
        if isinstance(error, httpx2.TransportError) and error.__cause__:
            return kind(str(explained(error.__cause__, URL(self._url).host)))
        reason = f"HTTP {transport.status}"
        if isinstance(error, mcp.MCPError):
            reason += f": {error.message}"
        if transport.call_statuses:
            return kind(f"The call failed ({reason}).")
        return ToolError(
            f"The server did not answer as MCP over streamable HTTP ({reason}). "
            "Its URL often ends in /mcp."
        )

    def _may_have_run(self, error: BaseException) -> bool:
        unrefused = [status for status in self._transport.call_statuses if status not in REFUSALS]
        is_invalid = getattr(error, "code", None) in (INVALID_PARAMS, METHOD_NOT_FOUND)
        if is_invalid and not self._transport.has_task:
            return unrefused not in ([], [200])
        return bool(unrefused)


class _Transport(AiohttpTransport):
    """Limits what the server may send, and remembers the statuses that the SDK does not pass on."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        super().__init__(session)
        self.status = self.received = 0
        # The status of each `tools/call` request that may have been sent, or 0 until it has one.
        self.call_statuses: list[int] = []
        self.session_id, self.has_task = "", False
        self.is_initialized = asyncio.Event()
        self._endpoint: httpx2.URL | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        is_post = request.method == "POST"
        if request.method == "GET" and "last-event-id" not in request.headers:
            return httpx2.Response(405)  # Relay does not listen for a server's own messages.
        method = jsontext.decode(await request.aread()).get("method") if is_post else None
        self.has_task |= method == "tasks/result"
        if method == "tools/call":
            response = await self._send_call(request)
        else:
            response = await super().handle_async_request(request)
        if is_post:
            self.status, self._endpoint = response.status_code, request.url
        if method == "initialize":
            self.session_id = response.headers.get(SESSION_HEADER, "")
        if method == "notifications/initialized" and not response.is_redirect:
            self.is_initialized.set()
        response.stream = _Counted(response.stream, self)
        if method in ("tools/call", "tasks/result"):
            response.stream = TrimmedReply(response)
        return response

    async def _send_call(self, request: httpx2.Request) -> httpx2.Response:
        """The SDK would send a redirected call again, so it is never shown the redirect.

        The call goes straight to where the redirects of the earlier requests led.
        """
        request.url = self._endpoint or request.url
        self.call_statuses.append(0)
        try:
            response = await super().handle_async_request(request)
        except httpx2.TransportError as error:
            if not explained(error.__cause__ or error, None).sent:
                self.call_statuses.pop()
            raise
        self.call_statuses[-1] = response.status_code
        response.headers.pop("location", None)
        return response


class _Counted(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, transport: _Transport) -> None:
        self._stream, self._transport = stream, transport

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._transport.received += len(chunk)
            if self._transport.received > MAX_BYTES:
                raise httpx2.ReadError("too large")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
