"""Opening a session ahead of its first message, and the rule on whose it is."""

from django.db import transaction

from runs_app.store.locks import lock_tenants
from sessions_app.errors import RelayError
from sessions_app.ids import new_id
from sessions_app.models import App, Session


def check_user(session: Session, user_id: str, *, exactly: bool = False) -> None:
    """A key may leave the user out. A client token that has none is for nobody's session only."""
    if (user_id or exactly) and session.user_id and user_id != session.user_id:
        raise RelayError("forbidden", "This session belongs to another user.")


@transaction.atomic
def open_session(app: App, name: str, user_id: str) -> tuple[Session, bool]:
    """The session, and whether it is new."""
    lock_tenants(app.tenant_id)
    fresh = {"id": new_id("ses"), "tenant_id": app.tenant_id, "user_id": user_id}
    session, created = app.sessions.get_or_create(name=name, defaults=fresh)
    check_user(session, user_id)
    if user_id and not session.user_id:
        session.user_id = user_id
        session.save(update_fields=["user_id"])
    return session, created
