"""Which sessions and runs a caller may see."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from runs_app.models import Approval, Run
from sessions_app.auth.callers import Caller
from sessions_app.models import Session


def sessions_of(caller: Caller) -> QuerySet[Session]:
    # With `name__isnull=False`, SQLite would scan the index of names and not use that of users.
    own = Session.objects.filter(app=caller.app).exclude(name=None)
    if not (token := caller.token_claims):
        return own
    own = own.filter(user_id=token.user_id)
    return own if token.all_sessions else own.filter(name=token.session)


def chats_of(caller: Caller) -> QuerySet[Session]:
    """Without the sessions that hold only calls from outside. A first message gives a title."""
    calls = Run.objects.filter(session=OuterRef("pk"), kind=Run.CALL)
    return sessions_of(caller).exclude(Q(title="") & Exists(calls))


def runs_of(caller: Caller, *, as_owner: bool = False) -> QuerySet[Run]:
    """The runs that the caller may read or, as their owner, also follow and cancel."""
    runs = Run.objects.filter(tenant=caller.tenant)
    if caller.token_claims:  # Filter by id, or SQLite scans all of the tenant's runs.
        runs = runs.filter(pk__in=Run.objects.filter(session__in=sessions_of(caller)))
    if "manage" in caller.scopes:
        return runs
    visible = Q(pk__in=[])
    if "chat" in caller.scopes:
        visible |= Q(app=caller.app)
    if "call" in caller.scopes:  # Each agent has a key, and must not read the others' results.
        visible |= Q(Run.NEEDS_CALL_SCOPE, app=caller.app, key=caller.key_id)
    if "approve" in caller.scopes and not as_owner:
        # A run shows all its calls, so it is hidden if any of them is for named reviewers.
        approvals = Approval.objects.filter(run=OuterRef("pk"))
        visible |= Q(
            Exists(approvals.filter(is_for_reviewers=True)),
            ~Exists(approvals.exclude(reviewers="")),
        )
    return runs.filter(visible)


def events_of(caller: Caller) -> QuerySet[Run]:
    """The app's runs that went to an agent, and whose content has not been erased."""
    runs = Run.objects.filter(tenant=caller.tenant, app=caller.app, is_erased=False)
    return runs.exclude(agent="").filter(parent=None).select_related("session")
