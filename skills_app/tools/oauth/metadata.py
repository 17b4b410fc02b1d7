"""Discovers a server's authorization server (RFC 9728) and its endpoints (RFC 8414).

This imports the MCP SDK, so load it only when it is needed, and not on the event loop.
"""

import asyncio
import socket
from contextlib import suppress
from typing import Annotated, Any

import aiohttp
import httpx2
import msgspec
from django.core.exceptions import ValidationError
from mcp.client.auth import utils as sdk
from mcp.shared.auth_utils import check_resource_allowed
from yarl import URL

from skills_app.models import Connector
from skills_app.network.allowlist import allowlist_of
from skills_app.network.fetch import explained
from skills_app.network.guard import Refused, permitted_addresses, session
from skills_app.network.validators import validate_url
from skills_app.tools.oauth.endpoints import BASIC, POST, REQUEST_SECONDS, Client, OAuthError, send
from skills_app.tools.oauth.settings import address_of

_ADVICE = "Enter the authorization server's URLs in the connector's sign-in settings."


class _Resource(msgspec.Struct):
    resource: str
    authorization_servers: Annotated[list[str], msgspec.Meta(min_length=1)]
    scopes_supported: list[str] | None = None


class _Server(msgspec.Struct):
    """The SDK's model would refuse a server that offers only client credentials."""

    issuer: str
    token_endpoint: str
    authorization_endpoint: str | None = None
    registration_endpoint: str | None = None
    revocation_endpoint: str | None = None
    scopes_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None
    authorization_response_iss_parameter_supported: bool | None = None


async def discover(connector: Connector, own_resource: str) -> Client:
    """`own_resource` is the resource indicator to use if the server names none."""
    address = str(URL(address_of(connector)).with_query(None).with_fragment(None))
    challenge = await _challenge(connector)
    named = sdk.extract_resource_metadata_from_www_auth(challenge)
    urls = sdk.build_protected_resource_metadata_discovery_urls(named, address)
    resource = await _first(connector, urls, _Resource)
    issuer = None
    if resource:
        issuer = await _checked(connector, resource.authorization_servers[0])
        # Otherwise a server could have Relay fetch, and hand it, a token for another service.
        if not check_resource_allowed(address, await _checked(connector, resource.resource)):
            raise OAuthError(f"The server's OAuth metadata is for {resource.resource[:200]}.")
    urls = sdk.build_oauth_authorization_server_metadata_discovery_urls(issuer, address)
    if not (server := await _first(connector, urls, _Server)):
        raise OAuthError(f"The server publishes no OAuth metadata. {_ADVICE}")
    if issuer and not sdk.issuers_match(server.issuer, issuer):
        raise OAuthError(f"The authorization server's metadata names another issuer. {_ADVICE}")
    if "S256" not in (server.code_challenge_methods_supported or ["S256"]):
        raise OAuthError("The authorization server does not support PKCE with S256.")
    asked = sdk.extract_scope_from_www_auth(challenge)
    scopes = asked.split() if asked else (resource and resource.scopes_supported) or []
    offers_refresh = "offline_access" in (server.scopes_supported or ())
    if scopes and offers_refresh and connector.oauth_type == "oauth":
        scopes = [*scopes, "offline_access"]
    return Client(
        token_url=await _checked(connector, server.token_endpoint),
        authorization_url=await _checked_if_given(connector, server.authorization_endpoint),
        registration_url=await _checked_if_given(connector, server.registration_endpoint),
        revocation_url=await _checked_if_given(connector, server.revocation_endpoint),
        issuer=server.issuer,
        sends_issuer=bool(server.authorization_response_iss_parameter_supported),
        resource=resource.resource if resource else own_resource,
        scope=" ".join(dict.fromkeys(scopes)),
        methods=tuple(server.token_endpoint_auth_methods_supported or (BASIC, POST)),
    )


async def _challenge(connector: Connector) -> httpx2.Response:
    """What the server answers to a harmless request that has no token."""
    url, is_mcp = URL(address_of(connector)), connector.type == "mcp"
    try:
        async with session(allowlist_of(connector.tenant)).request(
            "POST" if is_mcp else "GET",
            url,
            json={"jsonrpc": "2.0", "id": 1, "method": "ping"} if is_mcp else None,
            headers={"Accept": "application/json, text/event-stream"},
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=REQUEST_SECONDS),
        ) as response:
            return httpx2.Response(response.status, headers=list(response.raw_headers))
    except (aiohttp.ClientError, TimeoutError) as error:
        raise OAuthError(str(explained(error, url.host))) from None


async def _first(connector: Connector, urls: list[str], kind: Any) -> Any:
    for url in urls:
        reply = await send(connector, "GET", await _checked(connector, url), {})
        if reply.status >= 500:
            raise OAuthError(f"OAuth failed: {URL(url).host} answered HTTP {reply.status}.")
        if reply.status == 200:
            with suppress(ValueError, RecursionError):
                return msgspec.json.decode(reply.body, type=kind)
    return None


async def _checked_if_given(connector: Connector, url: str | None) -> str:
    return await _checked(connector, url) if url else ""


async def _checked(connector: Connector, url: str) -> str:
    """The guard checks Relay's requests again, but the admin's browser opens one of these URLs."""
    try:
        validate_url(url)
    except ValidationError as error:
        raise OAuthError(f"The OAuth metadata holds a bad URL. {error.messages[0]}") from None
    if URL(url).scheme == "http" and URL(address_of(connector)).scheme == "https":
        raise OAuthError(f"The OAuth metadata leads to {URL(url).host} without HTTPS.")
    try:
        with suppress(socket.gaierror, TimeoutError):  # Perhaps only a proxy can look it up.
            lookup = permitted_addresses(allowlist_of(connector.tenant), URL(url).raw_host or "")
            await asyncio.wait_for(lookup, REQUEST_SECONDS)
    except Refused as refusal:
        raise OAuthError(f"OAuth failed. {refusal}") from None
    return url
