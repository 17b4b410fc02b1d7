"""Erasing a session, an end user or a tenant."""

from runs_app.store import erasure, user_limits
from runs_app.store.erasure import Erasure
from sessions_app.models import Session, Tenant
from sessions_app.tenants import OPERATOR, revoke_key


def erase_session(session: Session) -> Erasure:
    return erasure.begin(session.tenant_id, Session.objects.filter(pk=session.pk))


def erase_user(tenant: Tenant, user_id: str) -> Erasure:
    tenant.profiles.filter(user_id=user_id).delete()
    begun = erasure.begin(tenant.pk, tenant.sessions.filter(user_id=user_id).exclude(user_id=""))
    # The user's runs have been stopped by now, so nothing more is counted for them.
    user_limits.erase_counts(tenant.pk, user_id)
    erasure.erase_files_of(tenant, user_id)
    return begun


def erase_tenant(tenant: Tenant, *, actor: str = OPERATOR) -> None:
    """Revoke the tenant's keys and erase its content. If this is cut off, call it again."""
    for key in tenant.apikeys.filter(revoked_at=None):
        revoke_key(key, actor=OPERATOR)
    erasure.erase_everything(tenant)
    tenant.changes.create(actor=actor, action="deleted", kind="tenant", name=str(tenant))
