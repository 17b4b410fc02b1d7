"""Client tokens: short-lived, encrypted credentials that give a browser its user's sessions."""

import time

import msgspec
from cryptography.fernet import InvalidToken

from sessions_app.auth.sign_ins import SignIn
from sessions_app.errors import RelayError, invalid
from sessions_app.fields import cipher
from sessions_app.lib.jsontext import Json

PREFIX = "rlc_"
MAX_TOKEN_LENGTH = 7800  # Proxies refuse a header line of 8 KB.
_PURPOSE = "client-tokens"


class Admin(msgspec.Struct, frozen=True, array_like=True):
    """The person for whom the playground made a token. No key is behind such a token."""

    tenant_id: int
    user_id: int
    sign_in: SignIn


class TokenClaims(msgspec.Struct, frozen=True, array_like=True):
    """What a token allows. The token is this struct, encrypted, so the server stores nothing."""

    key_digest: str
    expires_at: int
    scopes: frozenset[str]
    session: str
    user_id: str
    skills: tuple[str, ...]
    agent: str
    model: str
    claims: Json = {}
    user_tokens: dict[str, str] = {}
    all_sessions: bool = False  # It reaches every session of its user, and not only `session`.
    admin: Admin | None = None

    def __hash__(self) -> int:
        return hash((self.key_digest, self.session, self.expires_at))

    def __repr__(self) -> str:
        """This leaves out the user's tokens, which must never reach a log."""
        return f"TokenClaims(session={self.session!r})"

    @property
    def seconds_left(self) -> float:
        return self.expires_at - time.time()


def seal(token_claims: TokenClaims) -> str:
    token = PREFIX + cipher(_PURPOSE).encrypt(msgspec.json.encode(token_claims)).decode()
    if len(token) > MAX_TOKEN_LENGTH:
        fields = ("skills", "claims", "user_tokens")
        largest = max(fields, key=lambda name: len(str(getattr(token_claims, name))))
        raise invalid(largest, f"The token would be over {MAX_TOKEN_LENGTH:,} characters long.")
    return token


def unseal(token: str) -> TokenClaims:
    try:
        sealed = token.removeprefix(PREFIX).encode()
        token_claims = msgspec.json.decode(cipher(_PURPOSE).decrypt(sealed), type=TokenClaims)
    except InvalidToken:
        raise RelayError("unauthorized", "This is not one of this server's tokens.") from None
    if token_claims.seconds_left <= 0:
        raise RelayError("unauthorized", "The client token has expired.")
    return token_claims
