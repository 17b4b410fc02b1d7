"""Who is calling the API: from a bearer token to a tenant, an app and scopes."""

import threading
from dataclasses import dataclass, field, replace

from cachetools import LRUCache
from django.contrib.auth.models import User

from sessions_app.auth.client_tokens import PREFIX, Admin, TokenClaims, unseal
from sessions_app.auth.roles import CONFIGURES, MemberCredential, actor_of
from sessions_app.database import bulk
from sessions_app.errors import RelayError
from sessions_app.models import ApiKey, App, Scope, Tenant
from sessions_app.models.keys import digest_of


@dataclass(frozen=True)
class Caller:
    tenant: Tenant
    app: App
    key_id: int | None
    scopes: frozenset[str]
    actor: str  # The audit log names the caller by this.
    key_digest: str = field(default="", repr=False)
    token_claims: TokenClaims | None = None  # Set if the caller has a client token.

    def require(self, *any_of: str) -> None:
        if self.scopes.isdisjoint(any_of):
            raise RelayError("forbidden", f"This needs a key with the scope {' or '.join(any_of)}.")

    @property
    def has_one_session(self) -> bool:
        return bool(self.token_claims and not self.token_claims.all_sessions)

    def names_itself(self, session: str | None) -> bool:
        """Whether this is a client token, and the session's name is not one that its key chose."""
        return bool(self.token_claims and session != self.token_claims.session)

    def is_valid(self) -> bool:
        if admin := self.token_claims and self.token_claims.admin:
            return _credential_of(admin, self.tenant).is_valid()
        key = ApiKey.objects.filter(pk=self.key_id or 0, revoked_at=None).first()
        return key is not None and self.scopes.issubset(key.scopes)


_known: LRUCache[str, Caller] = LRUCache(10_000)
_lock = threading.Lock()


def authenticate(token: str) -> Caller:
    """The caller that an API key stands for, checked against the database. Refuses a token."""
    return holder_of(digest_of(token))


def authenticate_client(token: str) -> Caller:
    """The caller whose key minted the token, with no more than both of them allow."""
    token_claims = unseal(token)
    if token_claims.admin:
        return replace(_admin_caller(token_claims.admin), token_claims=token_claims)
    minter = holder_of(token_claims.key_digest)
    actor = (
        f"client token of {minter.actor}"  # No user id here, because erasure could not remove it.
    )
    return replace(
        minter, scopes=minter.scopes & token_claims.scopes, actor=actor, token_claims=token_claims
    )


def playground_caller(tenant: Tenant, user: User) -> Caller:
    """An admin who tries a skill or a tool."""
    app, _ = App.objects.get_or_create(tenant=tenant, name=App.PLAYGROUND)
    return Caller(tenant, app, None, frozenset({Scope.CHAT}), actor_of(user))


def _admin_caller(admin: Admin) -> Caller:
    tenant = Tenant.objects.filter(pk=admin.tenant_id).first()
    if not (tenant and _credential_of(admin, tenant).is_valid()):
        raise RelayError("unauthorized", "This token's user is no longer an admin here.")
    return playground_caller(tenant, User.objects.get(pk=admin.user_id))


def _credential_of(admin: Admin, tenant: Tenant) -> MemberCredential:
    return MemberCredential(tenant, admin.user_id, CONFIGURES, admin.sign_in)


def last_seen(token: str) -> tuple[int, TokenClaims | None] | None:
    """The tenant's id and a client token's claims, with no query. The key may be revoked by now."""
    token_claims = unseal(token) if token.startswith(PREFIX) else None
    with _lock:
        caller = _known.get(token_claims.key_digest if token_claims else digest_of(token))
    return (caller.tenant.pk, token_claims) if caller else None


def holder_of(digest: str) -> Caller:
    """The caller that has the key with this digest."""
    with _lock:
        caller = _known.get(digest)
    if caller and revisions([caller.tenant.pk]) == {caller.tenant.pk: caller.tenant.revision}:
        return caller
    key = (
        ApiKey.objects.select_related("tenant", "app")
        .filter(digest=digest, revoked_at=None)
        .first()
    )
    if key is None:
        with _lock:
            _known.pop(digest, None)
        raise RelayError("unauthorized", "The API key is unknown or has been revoked.")
    actor = f"key {key.app}/{key}"
    caller = Caller(key.tenant, key.app, key.pk, frozenset(key.scopes), actor, digest)
    with _lock:
        _known[digest] = caller
    return caller


def revisions(tenant_ids: list[int]) -> dict[int, int]:
    sql = f"SELECT id, revision FROM sessions_app_tenant WHERE id {bulk.ANY}"
    return dict(bulk.select(sql, tenant_ids))
