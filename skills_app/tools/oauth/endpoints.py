"""Requests to an authorization server: registering a client, and getting and revoking tokens."""

import asyncio
import base64
import time
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import msgspec
from yarl import URL

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.models import Connector
from skills_app.network.fetch import Reply, Request
from skills_app.tools.base import ToolError
from skills_app.tools.http import exchange
from skills_app.tools.oauth.settings import settings_of
from skills_app.tools.results import head_of

REQUEST_SECONDS = 10
MAX_REPLY_BYTES = 2**17
# A token is renewed this long before it expires, or after three quarters of a shorter life.
MARGIN_SECONDS = 60
BASIC, POST, PUBLIC = "client_secret_basic", "client_secret_post", "none"

_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_CLIENT_ERRORS = ("invalid_client", "unauthorized_client", "invalid_request")


class Client(msgspec.Struct, frozen=True, kw_only=True):
    """An authorization server, and who Relay is to it."""

    token_url: str
    authorization_url: str = ""
    registration_url: str = ""
    revocation_url: str = ""
    issuer: str = ""
    sends_issuer: bool = False  # Its redirects carry `iss` (RFC 9207).
    resource: str = ""
    scope: str = ""
    id: str = ""
    issued_secret: str = ""  # A secret that an admin typed stays in the connector's config.
    methods: tuple[str, ...] = (BASIC, POST)  # The ways to send the secret, best first.


class Tokens(msgspec.Struct, frozen=True):
    access: str
    refresh: str
    renew_at: float | None
    expires_at: float | None


class OAuthError(ToolError):
    """Relay could not get a token, so nothing was sent to the connector's own server."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code  # The authorization server's `error`, if it gave one.


class _Issued(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    refresh_token: str | None = None
    expires_in: float | None = None


class _Registered(msgspec.Struct):
    client_id: str
    client_secret: str | None = None
    token_endpoint_auth_method: str | None = None


async def register(connector: Connector, client: Client, redirect_uri: str) -> Client:
    """Dynamic client registration (RFC 7591)."""
    method = next((each for each in (PUBLIC, BASIC, POST) if each in client.methods), BASIC)
    metadata = {
        "client_name": "Relay",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    } | ({"scope": client.scope} if client.scope else {})
    headers, body = {"Content-Type": "application/json"}, jsontext.encode(metadata)
    reply = await send(connector, "POST", client.registration_url, headers, body)
    made = _parsed(reply, _Registered, "register Relay", ())
    return msgspec.structs.replace(
        client,
        id=made.client_id,
        issued_secret=made.client_secret or "",
        methods=(made.token_endpoint_auth_method or method,),
    )


async def request_tokens(
    connector: Connector, client: Client, form: dict[str, str]
) -> tuple[Client, Tokens]:
    """Also returns the client, which now remembers how the server takes its secret."""
    secret, began = _secret_of(connector, client), time.time()
    methods = [each for each in client.methods if secret and each in (BASIC, POST)] or [PUBLIC]
    hidden = (secret, *(form.get(name, "") for name in ("code", "refresh_token")))
    form = {name: value for name, value in (form | {"resource": client.resource}).items() if value}
    for method in methods:
        reply = await _post_form(connector, client, method, client.token_url, form)
        # Servers seldom say which way a client was set up for. A refused client uses up no grant.
        if reply.status != 401 and _error_in(reply).get("error") not in _CLIENT_ERRORS:
            break
    issued = _parsed(reply, _Issued, "issue a token", hidden)
    renew_at = expires_at = None
    if (life := issued.expires_in) and 0 < life < 1e10:
        renew_at, expires_at = began + life - min(MARGIN_SECONDS, life / 4), began + life
    refresh = issued.refresh_token or form.get("refresh_token", "")
    best_first = tuple(dict.fromkeys((method, *client.methods)))
    tokens = Tokens(issued.access_token, refresh, renew_at, expires_at)
    return msgspec.structs.replace(client, methods=best_first), tokens


async def revoke(connector: Connector, client: Client, tokens: Tokens) -> None:
    """Ask the server to forget the grant, if it offers that (RFC 7009). It may not answer."""
    if client.revocation_url:
        method = client.methods[0] if _secret_of(connector, client) else PUBLIC
        form = {"token": tokens.refresh or tokens.access}
        with suppress(OAuthError):
            await _post_form(connector, client, method, client.revocation_url, form)


async def send(
    connector: Connector, method: str, url: str, headers: dict[str, str], body: bytes | None = None
) -> Reply:
    """The request goes through the network guard, with none of the connector's own headers."""
    headers, is_plain = {"Accept": "application/json"} | headers, URL(url).scheme == "http"
    request = Request(
        method,
        URL(url),
        headers,
        body,
        max_bytes=MAX_REPLY_BYTES,
        may_follow=lambda next_url: is_plain or next_url.scheme == "https",
    )
    try:
        return await asyncio.wait_for(exchange(request, connector.tenant), REQUEST_SECONDS)
    except TimeoutError:
        raise OAuthError(f"OAuth failed: {request.url.host} took too long to answer.") from None
    except ToolError as error:
        raise OAuthError(f"OAuth failed. {error}") from None


def explanation(error: Json, secrets: tuple[str, ...] = ()) -> str:
    """An OAuth error's code and description."""
    words = (str(error[name]) for name in ("error", "error_description") if error.get(name))
    return head_of(": ".join(words), secrets, 300)


def _secret_of(connector: Connector, client: Client) -> str:
    return client.issued_secret or settings_of(connector).clientSecret


async def _post_form(
    connector: Connector, client: Client, method: str, url: str, form: dict[str, str]
) -> Reply:
    secret, headers = _secret_of(connector, client), dict(_FORM)
    if method == BASIC:
        pair = f"{quote(client.id, safe='')}:{quote(secret, safe='')}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    else:
        form = form | {"client_id": client.id}
        form |= {"client_secret": secret} if method == POST else {}
    return await send(connector, "POST", url, headers, urlencode(form).encode())


def _error_in(reply: Reply) -> Json:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(reply.body, type=Json)
    return {}


def _parsed(reply: Reply, kind: Any, action: str, secrets: tuple[str, ...]) -> Any:
    if reply.status in (200, 201):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(reply.body, type=kind, strict=False)
    error = _error_in(reply)  # Some servers send an error with the status 200.
    reason = explanation(error, secrets) or f"HTTP {reply.status}"
    code = str(error.get("error", "")) if reply.status < 500 else ""
    raise OAuthError(f"The authorization server did not {action} ({reason}).", code)
