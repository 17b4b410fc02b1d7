"""Opening and changing a session, and rating its answers."""

from django.db import transaction

from runs_app.models import Feedback, Run
from runs_app.service.visibility import runs_of, sessions_of
from runs_app.store import edits, feedback, sessions
from runs_app.store.locks import lock_tenants
from sessions_app.auth.callers import Caller
from sessions_app.errors import not_found
from sessions_app.models import Session


def open_session(
    caller: Caller,
    name: str,
    user_id: str,
    *,
    title: str | None = None,
    skills: list[str] | None = None,
    must_exist: bool = False,
) -> tuple[Session, bool]:
    """Returns the app's session of this name, changed as asked, and whether it is new."""
    if skills:
        caller.app.note("has_session_skills")
    with transaction.atomic():
        lock_tenants(caller.tenant.pk)
        if must_exist:
            if not (stored := sessions_of(caller).filter(name=name).first()):
                raise not_found("session", name)
            user_id = stored.user_id
        session, is_new = sessions.get_or_create(caller, name, user_id)
        if title is not None or skills is not None:
            sessions.change(session, title, skills)
    return session, is_new


def check_not_replaced(caller: Caller, run_id: str) -> None:
    if run := runs_of(caller).filter(pk=run_id).exclude(replaced_by="").first():
        raise edits.already_replaced(run)


def run_under_way(session: Session) -> Run | None:
    """The newest of the session's runs that have not ended."""
    turns = session.runs.filter(replaced_by="").exclude(kind=Run.CALL)
    return turns.exclude(status__in=Run.FINAL).order_by("id").last()


def rate(caller: Caller, run: Run, rating: int, comment: str) -> Feedback:
    return feedback.save(caller.tenant, run, rating, comment)


def ratings_of(tenant_id: int, skill: str = "") -> list[feedback.Ratings]:
    return feedback.ratings_of(tenant_id, skill)
