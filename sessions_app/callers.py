"""Who is calling the API: from a bearer token to a tenant, an app and scopes."""

import threading
from dataclasses import dataclass

from cachetools import LRUCache

from sessions_app import bulk
from sessions_app.errors import RelayError
from sessions_app.models import ApiKey, App, Tenant
from sessions_app.models.keys import digest_of


@dataclass(frozen=True)
class Caller:
    tenant: Tenant
    app: App
    key_id: int | None
    scopes: frozenset[str]
    actor: str  # how the audit names this caller

    def require(self, *any_of: str) -> None:
        if self.scopes.isdisjoint(any_of):
            raise RelayError("forbidden", f"This needs a key with the scope {' or '.join(any_of)}.")

    def is_valid(self) -> bool:
        return ApiKey.objects.filter(pk=self.key_id or 0, revoked_at=None).exists()


_known: LRUCache[str, Caller] = LRUCache(10_000)
_lock = threading.Lock()


def authenticate(token: str) -> Caller:
    """The token's caller, as the database has it at this moment."""
    digest = digest_of(token)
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
        raise RelayError("unauthorized", "The API key is unknown or has been revoked.")
    caller = Caller(key.tenant, key.app, key.pk, frozenset(key.scopes), f"key {key.app}/{key}")
    with _lock:
        _known[digest] = caller
    return caller


def revisions(tenant_ids: list[int]) -> dict[int, int]:
    sql = f"SELECT id, revision FROM sessions_app_tenant WHERE id {bulk.ANY}"
    return dict(bulk.select(sql, tenant_ids))
