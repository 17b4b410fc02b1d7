"""The state of each kind of row, in the words that every page uses for it.

A stored status can lag behind the clock, or leave out how something ended. Pages therefore show
`state_of(row)`, and never the stored field.
"""

from functools import singledispatch

from django.utils import timezone

from relay_site.admin.base.rendering import state_badge
from runs_app.models import Approval, Delivery, Run, ToolCall, Webhook
from sessions_app.models import ApiKey, Invitation, Member, Session, Tenant
from skills_app.models import Connector

# The states of a row that is still listed, but can no longer be used.
RETIRED = ("revoked", "expired", "erased", "being erased", "deactivated", "disabled")

_UNFINISHED_ANSWERS = {"length": "cut short", "content_filter": "refused"}


@singledispatch
def state_of(row: object) -> str:
    """The row's state, or "" if rows of its kind have none."""
    return ""


def badge_of(row: object) -> str:
    return state_badge(state) if (state := state_of(row)) else ""


@state_of.register
def _run(run: Run) -> str:
    if run.status != "done":
        return run.status
    if run.kind == Run.CALL and (call := run.calls.first()):
        return state_of(call)
    return _UNFINISHED_ANSWERS.get(run.finish_reason, run.status)


@state_of.register
def _call(call: ToolCall) -> str:
    if not call.is_finished:
        return "waiting for approval" if call.state == "waiting" else "running"
    if not call.is_error:
        return "done"
    output = call.output if isinstance(call.output, dict) else {}
    has_timed_out = output.get("error") == "timeout"
    if call.state == "unknown":
        return "timed out, outcome unknown" if has_timed_out else "outcome unknown"
    if output.get("denied"):
        return "denied"
    if hasattr(call, "approval") and call.approval.status != "approved":
        return "not run"
    return "timed out" if has_timed_out else "failed"


@state_of.register
def _approval(approval: Approval) -> str:
    return approval.current_status


@state_of.register
def _delivery(delivery: Delivery) -> str:
    return "pending" if delivery.due_at else delivery.status


@state_of.register
def _session(session: Session) -> str:
    return "being erased" if session.is_erasing else "erased" if session.name is None else ""


@state_of.register
def _connector(connector: Connector) -> str:
    return {True: "Working", False: "Failing", None: "Not tested"}[connector.check_passed]


@state_of.register
def _key(key: ApiKey) -> str:
    return "revoked" if key.revoked_at else "working"


@state_of.register
def _invitation(invitation: Invitation) -> str:
    return "expired" if invitation.expires_at <= timezone.now() else "pending"


@state_of.register
def _member(member: Member) -> str:
    return "active" if member.user.is_active else "deactivated"


@state_of.register
def _webhook(webhook: Webhook) -> str:
    return "enabled" if webhook.enabled else "disabled"


@state_of.register
def _tenant(tenant: Tenant) -> str:
    """An erased tenant can be set up again, so it counts as erased until it gets a new row."""
    changes = tenant.changes.exclude(action="updated", kind="tenant")
    last = changes.order_by("pk").values_list("action", "kind").last()
    return "erased" if last == ("deleted", "tenant") else "active"
