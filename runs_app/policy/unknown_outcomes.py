"""Remembering for a day which calls had an unknown outcome, so that a repeat needs approval.

A call is remembered for its end user, in all of the tenant's apps and sessions. Calls with no user
are remembered for their app. Only a keyed digest is stored, so erasure has nothing to remove.
"""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone
from django.utils.crypto import salted_hmac

from runs_app.models import Run, ToolCall, UnknownOutcome
from sessions_app.lib import jsontext

REMEMBERED_FOR = timedelta(days=1)


def records_of(run: Run, call: ToolCall) -> list[UnknownOutcome]:
    """The unsaved rows that remember the call."""
    expires_at = timezone.now() + REMEMBERED_FOR
    digests = digests_of(run, call.name, call.inputs)
    return [UnknownOutcome(id=id, tenant_id=run.tenant_id, expires_at=expires_at) for id in digests]


def digests_of(run: Run, tool: str, inputs: list[Any]) -> set[str]:
    return {_digest(run, tool, input, settings.SECRET_KEY) for input in inputs}


def lookup_digests(run: Run, call: ToolCall) -> list[str]:
    """The ids under which the call may be remembered, with the present secret or an earlier one."""
    secrets = (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)
    return [_digest(run, call.name, call.input, secret) for secret in secrets]


def forget_expired() -> None:
    UnknownOutcome.objects.filter(expires_at__lte=timezone.now()).delete()


def _digest(run: Run, tool: str, input: Any, secret: str) -> str:
    owner = run.user_id or run.app_id  # A user's id is a text, so it never equals an app's.
    text = jsontext.canonical([run.tenant_id, owner, tool, input])
    return salted_hmac("relay.unknown_outcomes", text, secret, algorithm="sha256").hexdigest()
