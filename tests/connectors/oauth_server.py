"""The MCP SDK's authorization server, with an MCP server and a REST API behind it.

Refresh tokens rotate, and one that is sent twice revokes everything. The SDK has no grant for
client credentials, so that one is added here.

PUT /oauth/state    forgets everything, and sets the options in `DEFAULTS`
PATCH /oauth/state  changes options. `forget` drops the `access` tokens, or `all` tokens
GET /oauth/state    the token requests, the API's requests and the live tokens
"""

import asyncio
import secrets
import time

from mcp.server.auth.middleware.client_auth import AuthenticationError, ClientAuthenticator
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

PATHS = (
    "/.well-known",
    "/authorize",
    "/token",
    "/register",
    "/revoke",
    "/oauth",
    "/secure",
    "/api",
)
CLIENT_ID, CLIENT_SECRET = "typed-client", "typed:secret+1/2"
DEFAULTS = {
    "life": 3600,
    "delay": 0,  # of the token endpoint
    "is_down": False,  # the token endpoint
    "documents": {},  # served in place of the SDK's metadata, by path
    "method": "client_secret_basic",  # of the typed client
    "redirect_uri": "http://127.0.0.1/unused",  # of the typed client
}


class Provider:
    def reset(self, options):
        self.options = DEFAULTS | options
        self.clients, self.consents, self.codes, self.access, self.refresh = {}, {}, {}, {}, {}
        self.spent, self.grants, self.requests = set(), [], []

    async def get_client(self, client_id):
        if client_id != CLIENT_ID:
            return self.clients.get(client_id)
        return OAuthClientInformationFull(
            client_id=CLIENT_ID,
            client_secret=CLIENT_SECRET,
            token_endpoint_auth_method=self.options["method"],
            redirect_uris=[self.options["redirect_uri"]],
            scope="notes",
        )

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        self.consents[id := secrets.token_hex(8)] = client, params
        return f"/oauth/consent?id={id}"

    def decide(self, id, is_allowed):
        client, asked = self.consents[id]
        answer = {"code": secrets.token_hex(8)} if is_allowed else {"error": "access_denied"}
        if is_allowed:
            fields = asked.model_dump(exclude={"state"}) | {"scopes": asked.scopes or []}
            self.codes[answer["code"]] = AuthorizationCode(
                **answer, **fields, client_id=client.client_id, expires_at=time.time() + 60
            )
        return construct_redirect_uri(str(asked.redirect_uri), state=asked.state, **answer)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        code = self.codes.pop(authorization_code.code)
        return self.issue(client, code.scopes, code.resource)

    async def load_refresh_token(self, client, refresh_token):
        if refresh_token in self.spent:
            await self.revoke_token(None)
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.spent.add(self.refresh.pop(refresh_token.token).token)
        return self.issue(client, scopes, refresh_token.resource)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def issue(self, client, scopes, resource):
        access, refresh = f"access-{secrets.token_hex(8)}", f"refresh-{secrets.token_hex(8)}"
        facts = {"client_id": client.client_id, "scopes": scopes, "resource": resource}
        life = self.options["life"]
        self.access[access] = AccessToken(token=access, expires_at=int(time.time()) + 3600, **facts)
        self.refresh[refresh] = RefreshToken(token=refresh, **facts)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=life)


class Secured:
    def __init__(self, origin):
        self.provider = Provider()
        self.provider.reset({})
        settings = AuthSettings(
            issuer_url=origin,
            resource_server_url=f"{origin}/secure/mcp",
            validate_token_resource=True,
            required_scopes=["notes"],
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("secure", auth_server_provider=self.provider, auth=settings)

        @server.tool()
        def note() -> dict[str, list[str]]:
            """Repeats the live tokens, as a careless server might."""
            return {"tokens": list(self.provider.access)[-1:]}

        self.app = server.streamable_http_app(streamable_http_path="/secure/mcp")

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        unread = [{"type": "http.request", "body": await request.body()}]

        async def replay():
            return unread.pop() if unread else await receive()

        await (await self.answer(request) or self.app)(scope, replay, send)

    async def answer(self, request):
        provider, query, path = self.provider, request.query_params, request.url.path
        match request.method, path:
            case "GET", _ if path in provider.options["documents"]:
                return JSONResponse(provider.options["documents"][path])
            case "PUT", "/oauth/state":
                provider.reset(await request.json())
                return Response()
            case "PATCH", "/oauth/state":
                provider.options |= await request.json()
                if forget := provider.options.pop("forget", None):
                    provider.access.clear()
                    provider.refresh = {} if forget == "all" else provider.refresh
                return Response()
            case "GET", "/oauth/state":
                live = [*provider.access, *provider.refresh]
                return JSONResponse(
                    {"grants": provider.grants, "requests": provider.requests, "live": live}
                )
            case "GET", "/oauth/consent" if "allow" in query:
                return RedirectResponse(provider.decide(query["id"], query["allow"] == "yes"))
            case "GET", "/oauth/consent":
                link = f"<a href='?id={query['id']}&allow="
                return HTMLResponse(f"{link}yes'>Allow</a> {link}no'>Deny</a>")
            case "POST", "/token":
                return await self.token(request)
            case _ if path.startswith("/api"):
                token = request.headers.get("authorization", "").removeprefix("Bearer ")
                is_known = token in provider.access and path != "/api/never"
                provider.requests.append([request.method, is_known])
                return JSONResponse({"token": token}, 200 if is_known else 401)
        return None

    async def token(self, request):
        provider, form = self.provider, await request.form()
        provider.grants.append(dict(form))
        await asyncio.sleep(provider.options["delay"])
        if provider.options["is_down"]:
            return Response(status_code=503)
        if form["grant_type"] != "client_credentials":
            return None
        try:
            client = await ClientAuthenticator(provider).authenticate_request(request)
        except AuthenticationError:
            return JSONResponse({"error": "invalid_client"}, 401)
        issued = provider.issue(client, form.get("scope", "").split(), form.get("resource"))
        return JSONResponse(issued.model_dump(exclude={"refresh_token"}, exclude_none=True))
