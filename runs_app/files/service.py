"""What the doors do with files: who may upload, attach and read which."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from runs_app import service
from runs_app.files.uploads import Owner
from runs_app.models import Attachment, File, Run
from runs_app.store.storage import end_user_of
from sessions_app.auth.callers import Caller
from sessions_app.errors import RelayError, not_found
from sessions_app.parts import Part
from skills_app.knowledge.metering import Payer
from skills_app.models import Agent

MAX_ATTACHMENTS = 20


def owner_for(caller: Caller, user_id: str) -> Owner:
    """Whose a new file is. With a client token, that is the token's user or else its session."""
    session_id = ""
    if token := caller.token_claims:
        if user_id not in ("", token.user_id):
            raise RelayError("forbidden", "This client token is not for that user_id.")
        if not (user_id := token.user_id):
            session, _ = service.open_session(caller, token.session, "")
            session.check_user("", exactly=True)
            session_id = session.id
    payer = Payer(caller.app.pk, caller.key_id, "", user_id, session_id, bool(token))
    return Owner(caller.tenant, payer, end_user_of(caller))


def files_of(caller: Caller) -> QuerySet[File]:
    """The caller's own files, and those of the runs that it may read."""
    own = Q(app=caller.app) if "chat" in caller.scopes else Q(pk__in=[])
    if token := caller.token_claims:
        sessions = service.sessions_of(caller)
        own &= Q(user_id=token.user_id) if token.user_id else Q(session__in=sessions)
    return File.objects.filter(own | _is_attached_to(service.runs_of(caller)), tenant=caller.tenant)


def files_of_runs(runs: QuerySet[Run]) -> QuerySet[File]:
    return File.objects.filter(_is_attached_to(runs))


def files_sent_to(agent: Agent) -> QuerySet[File]:
    return files_of_runs(
        Run.objects.filter(tenant=agent.tenant_id, agent=agent.agent_id, kind="connected")
    )


def _is_attached_to(runs: QuerySet[Run]) -> Exists:
    is_among = Exists(runs.filter(pk=OuterRef("run")))
    return Exists(Attachment.objects.filter(is_among, file=OuterRef("pk")))


def parts_for(caller: Caller, ids: list[str]) -> list[Part]:
    """The parts that attach these files. Admission checks that they are the session's user's."""
    found = files_of(caller).filter(app=caller.app).in_bulk(ids) if ids else {}
    if missing := [id for id in ids if id not in found]:
        raise not_found("file", missing[0])
    return [found[id].part for id in ids]
