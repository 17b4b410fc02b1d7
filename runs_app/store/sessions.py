"""Opening a session ahead of its first message, and its title and default skills."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from runs_app.end_users import runs_per_minute
from runs_app.models import Run
from sessions_app import storage
from sessions_app.auth.callers import Caller
from sessions_app.database import bulk
from sessions_app.database.sizes import BYTES_PER_ROW
from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.lib.ids import first_id_at, new_id
from sessions_app.lib.jsontext import Json
from sessions_app.models import Session
from sessions_app.parts import Part, parts_of, summary_of, text_of
from sessions_app.titles import title_from

_SKILLS = "SELECT skills FROM sessions_app_session WHERE app_id = %s AND name = %s"


def get_or_create(caller: Caller, name: str, user_id: str) -> tuple[Session, bool]:
    """The caller holds the tenant's lock."""
    tenant, app = caller.tenant, caller.app
    if not (session := app.sessions.filter(name=name).first()):
        _check_rate(tenant.sessions.all(), tenant.runs_per_minute, "This tenant")
        if caller.token_claims and (limit := runs_per_minute(caller)):
            _check_rate(tenant.sessions.filter(user_id=user_id), limit, "One end user")
        storage.use(tenant, 2 * BYTES_PER_ROW + len(name) + len(user_id))
        return app.sessions.create(
            id=new_id("ses"),
            tenant=tenant,
            name=name,
            user_id=user_id,
            is_named_by_client=caller.names_itself(name),
        ), True
    session.check_user(user_id, exactly=bool(caller.token_claims))
    if user_id and not session.user_id:
        session.user_id = user_id
        session.save(update_fields=["user_id"])
    return session, False


def change(session: Session, title: str | None, skills: list[str] | None) -> None:
    """None changes nothing, and an empty value brings back the default. The lock must be held."""
    if skills is not None:
        session.skills = skills or None
    if title is not None:
        session.title, session.is_renamed = title, bool(title)
    session.save(update_fields=["title", "is_renamed", "skills"])
    if title == "":
        retitle(session.pk)
        session.refresh_from_db(fields=["title"])


def default_skills(caller: Caller, name: str | None) -> list[str]:
    """This costs a query only in an app that has given a session default skills."""
    if not (name and caller.app.has_session_skills):
        return []
    rows = bulk.select(_SKILLS, caller.app.pk, name)
    return jsontext.decode(rows[0][0]) if rows and rows[0][0] else []


def title_of(parts: list[Part], history: list[Json] | None) -> str:
    """The title for a session that begins with this history, if any, and this message."""
    earlier = (parts_of(each["content"]) for each in history or () if each["role"] == "user")
    first = next(earlier, parts)
    return title_from(text_of(first)) or title_from(summary_of(first))


def retitle(session_id: str) -> None:
    """A title that quotes a message must change when that message leaves the conversation."""
    if session := Session.objects.filter(pk=session_id, is_renamed=False).first():
        turns = session.runs.filter(is_erased=False, replaced_by="").exclude(kind=Run.CALL)
        first = turns.order_by("id").first()
        session.title = title_of(first.parts, first.history) if first else ""
        session.save(update_fields=["title"])


def _check_rate(sessions: QuerySet[Session], limit: int, who: str) -> None:
    """Unused sessions have the same rate limit as runs. A used one was counted by its run."""
    now = timezone.now()
    # The range has an end, or sessions would go on counting after the clock was set back.
    since, until = now - timedelta(minutes=1), now + timedelta(seconds=2)
    ids = (first_id_at("ses", since), first_id_at("ses", until))
    recent = sessions.filter(id__range=ids, runs=None)
    if oldest := recent.order_by("-id")[limit - 1 : limit].first():
        wait = (oldest.created_at - since).total_seconds()
        message = f"{who} may open {limit} unused sessions a minute."
        raise RelayError("rate_limited", message, retry_after=wait)
