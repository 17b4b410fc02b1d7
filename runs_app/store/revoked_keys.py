"""Cancelling the runs that a revoked key, or a client token of that key, has left waiting.

Taking the scope `chat` or `call` away from a key has the same effect on the runs that need it.
"""

from typing import Any

from django.db.models import Q, QuerySet

from runs_app.models import Run
from runs_app.store.batches import BATCH, one_batch_each
from runs_app.store.endings import end_some, request_cancel
from sessions_app.lib.bus import bus
from sessions_app.models.keys import RUN_SCOPES, ApiKey, lacking
from sessions_app.tenants import KEY_REVOKED

_IS_WAITING = Q(status__in=("queued", "awaiting_approval")) | Q(
    status="running", kind="connected", is_delivered=False, cancel_requested=False
)


def on_key_saved(instance: ApiKey, **_: Any) -> None:
    if not all(map(instance.allows, RUN_SCOPES)):
        bus.publish_on_commit(KEY_REVOKED)


def cancel_some_runs() -> bool:
    """Cancel a few for each tenant. Returns whether there may be more."""
    cannot_chat, cannot_call = (Q(key__in=ApiKey.objects.filter(lacking(s))) for s in RUN_SCOPES)
    is_call = Run.NEEDS_CALL_SCOPE
    runs = Run.objects.filter(_IS_WAITING, (is_call & cannot_call) | (~is_call & cannot_chat))
    return one_batch_each("Cancelling a revoked key's runs", runs, _cancel_some)


def _cancel_some(runs: QuerySet[Run]) -> bool:
    running = list(runs.filter(status="running").only("pk")[:BATCH])
    for run in running:
        request_cancel(run)
    return end_some(runs.exclude(status="running")) or len(running) == BATCH
