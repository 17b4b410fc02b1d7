"""How a connector signs in to its server."""

import base64
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import pydantic
from yarl import URL

from sessions_app.lib.jsontext import Json
from skills_app.models.connectors import OAUTH_TYPES, Connector
from skills_app.network.fetch import Request
from skills_app.network.validators import (
    NO_ENVIRONMENT,
    validate_apart,
    validate_headers,
    validate_no_environment,
    validate_plain_headers,
    validate_query,
)
from skills_app.tools.base import Call, LiveTool, ToolError
from skills_app.tools.connectors.base import ConnectorType, check, checked_by
from skills_app.tools.http import secrets_in
from skills_app.tools.oauth import grants
from skills_app.tools.oauth.settings import OAuthSettings

TOKEN_TYPES = ("bearer", "basic", "header")

T = TypeVar("T")


class Auth(OAuthSettings):
    type: Literal["bearer", "basic", "header", "oauth", "client_credentials", "none"] = "none"
    token: Annotated[str, checked_by(validate_no_environment)] = ""
    headerName: str = "X-API-Key"
    extraHeaders: dict[str, str] = {}  # These are secret.
    plainHeaders: Annotated[dict[str, str], checked_by(validate_plain_headers)] = {}
    secretQuery: Annotated[dict[str, str], checked_by(validate_query)] = {}

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_environment(cls, given: Any) -> Any:
        if isinstance(given, dict) and "tokenEnv" in given:
            raise ValueError(f"tokenEnv is not supported. {NO_ENVIRONMENT}")
        return given

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.token and self.type not in TOKEN_TYPES:
            raise ValueError("A token needs the type bearer, basic or header, or it is never sent.")
        if self.type in TOKEN_TYPES and not (
            self.token or (self.type == "header" and self.extraHeaders)
        ):
            raise ValueError(f"The type {self.type} needs a token.")
        check(validate_headers, self.headers)
        check(lambda plain: validate_apart(plain, self._secret_headers), self.plainHeaders)
        return self

    @pydantic.model_validator(mode="after")
    def _check_oauth(self) -> Self:
        if self.type not in OAUTH_TYPES:
            if name := next(
                (each for each in OAuthSettings.model_fields if getattr(self, each)), ""
            ):
                raise ValueError(f"{name} needs the type oauth or client_credentials.")
        elif any(name.lower() == "authorization" for name in self.extraHeaders):
            raise ValueError("OAuth sets the header Authorization itself, so remove yours.")
        elif self.type == "client_credentials":
            if not (self.clientId and self.clientSecret):
                raise ValueError("Client credentials need a client ID and a client secret.")
        elif bool(self.authorizationUrl) != bool(self.tokenUrl):
            raise ValueError("Give both the authorization URL and the token URL, or neither.")
        elif (self.clientSecret or self.tokenUrl) and not self.clientId:
            raise ValueError("A client secret or a token URL needs a client ID.")
        return self

    def for_call(self, call: Call) -> Self:
        """A call that has an end user's token is never sent with the connector's own."""
        return self.model_copy(update={"token": ""}) if call.user_token else self

    def request(self, method: str, url: URL, **options: Any) -> Request:
        """A request with the connector's headers and secret query parameters."""
        return Request(method, url, self.headers, secret_query=self.secretQuery, **options)

    @property
    def headers(self) -> dict[str, str]:
        return self.plainHeaders | self._secret_headers

    @property
    def _secret_headers(self) -> dict[str, str]:
        if not self.token:
            return self.extraHeaders
        if self.type == "header":
            return self.extraHeaders | {self.headerName: self.token}
        # A basic token is `user:password`, or that already in Base64.
        plain = self.type == "basic" and ":" in self.token
        token = base64.b64encode(self.token.encode()).decode() if plain else self.token
        return self.extraHeaders | {"Authorization": f"{self.type.title()} {token}"}

    @property
    def secrets(self) -> tuple[str, ...]:
        sent = secrets_in(self._secret_headers, self.secretQuery)
        return (*sent, self.token, self.token.rpartition(":")[2], self.clientSecret)


class SignsIn(ConnectorType):
    """A connector type with the field `auth`."""

    secret_paths: ClassVar = tuple(
        ("auth", name) for name in ("token", "clientSecret", "extraHeaders", "secretQuery")
    )

    auth: Auth = Auth()

    @classmethod
    def updated(cls, stored: Json, given: Json) -> Json:
        """A new type clears the credentials that it does not use."""
        if isinstance(auth := given.get("auth"), dict) and "type" in auth:
            unused = [] if auth["type"] in TOKEN_TYPES else ["token"]
            if auth["type"] not in OAUTH_TYPES:
                unused += [
                    name for name in stored.get("auth", {}) if name in OAuthSettings.model_fields
                ]
            given = given | {"auth": dict.fromkeys(unused, "") | auth}
        return super().updated(stored, given)

    @property
    def secrets(self) -> tuple[str, ...]:
        return self.auth.secrets

    async def signed_in(
        self,
        connector: Connector,
        attempt: Callable[[dict[str, str]], Awaitable[T]],
        call: Call | None = None,
        may_repeat: Callable[[], bool] = lambda: True,
    ) -> T:
        """Make the attempt, which must send the headers that it is given: OAuth's, or none.

        It raises a ToolError with the `status` 401 if the server refuses them.
        """
        if self.auth.type not in OAUTH_TYPES or (call and call.user_token):
            return await attempt({})
        return await grants.with_token(
            connector, lambda token: attempt({"Authorization": f"Bearer {token}"}), may_repeat
        )


class SignedInTool(LiveTool):
    """A tool of a connector that signs in. Its secrets include the tokens that OAuth has sent."""

    def __init__(self, connector: Connector, config: SignsIn) -> None:
        self._connector, self._stored_secrets = connector, config.secrets

    @property
    def secrets(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self._stored_secrets, *grants.sent_tokens(self._connector))


def check_accepted(status: int) -> None:
    if status in (401, 403):
        raise ToolError(f"The server refused the credentials: HTTP {status}.", status=status)
