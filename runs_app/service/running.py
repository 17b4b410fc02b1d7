"""Starting, following and cancelling a run, and noting what its client got."""

import asyncio
import time
from dataclasses import replace
from typing import Literal

from cachetools import LRUCache
from django.db import transaction
from django.utils import timezone

from runs_app.end_users import UserRateLimited
from runs_app.engine.execution import draining
from runs_app.engine.worker import worker
from runs_app.events.follow import Follower, Reader
from runs_app.models import Approval, Run
from runs_app.repeats import DISCONNECT_SECONDS, EqualRequestWaiting
from runs_app.run_requests import PreparedRun
from runs_app.store import endings, repeats
from runs_app.store.admission import Arrival
from runs_app.store.call_repeats import Departure
from runs_app.store.locks import lock_tenants
from runs_app.store.writer import writer
from runs_app.tracing import context as tracing
from sessions_app.database import retry_while_unavailable
from sessions_app.errors import RelayError
from skills_app.context.base import Question
from skills_app.context.resolver import resolve

# The tenants and end users that are past a rate limit, with until when and why. With this, a flood
# of requests is refused without a transaction.
_refused: LRUCache[tuple[object, ...], tuple[float, str]] = LRUCache(10_000)


async def start(
    prepared: PreparedRun, *carriers: tracing.Carrier, in_background: bool = False
) -> Run:
    """Store the run, and begin it in this process unless it must wait its turn in the queue.

    The run continues the trace of the first of the `carriers` that names one.
    """
    # A stopping process still finishes its runs, and an agent's call is part of one.
    may_start_here = not draining.is_set() or bool(prepared.parent)
    if not (may_start_here or in_background):
        raise RelayError("unavailable", "This process is stopping. Try again.", retry_after=1)
    tenant = (prepared.catalog.tenant.pk, prepared.catalog.tenant.revision)
    request, caller = prepared.request, prepared.caller
    user = (*tenant, caller.app.pk, not caller.token_claims, request.user_id or (request.session,))
    until, why = max(_refused.get(each, (0, "")) for each in (tenant, user))
    if (wait := until - time.monotonic()) > 0 and not request.idempotency_key:
        raise RelayError("rate_limited", why, retry_after=wait)
    if trace := prepared.trace or tracing.begin(caller, *carriers):
        prepared = replace(prepared, trace=trace)
    try:
        arrival = Arrival(prepared, may_start_here, in_background)
        run, transcript_version = await writer.write(arrival)
    except EqualRequestWaiting:
        await asyncio.sleep(DISCONNECT_SECONDS)
        evidence = replace(prepared.evidence, has_waited=True)
        return await start(replace(prepared, evidence=evidence), in_background=in_background)
    except RelayError as error:
        if error.code == "rate_limited" and error.retry_after:
            who = user if isinstance(error, UserRateLimited) else tenant
            _refused[who] = (time.monotonic() + error.retry_after, error.message)
        raise
    if transcript_version:
        worker.launch(run, prepared, transcript_version)
    return run


def follow(run_id: str, cursor: str = "", *, live_text: bool = True) -> Follower:
    """Enter the result at once, then iterate over it for the run's events after the cursor."""
    execution = worker.executions.get(run_id)
    has_no_events = execution is not None and execution.run.seq == 0
    return Follower(run_id, Reader(cursor), behind=not has_no_events, live_text=live_text)


async def warm(prepared: PreparedRun) -> None:
    """Load what the request's first turn would wait for: the provider's client and the context."""
    if prepared.plan and prepared.model:
        await prepared.model.provider.warm()
        await resolve(Question(prepared.catalog, prepared.plan, prepared.request.user_id, []))


@transaction.atomic
def cancel(tenant_id: int, run_id: str, *, unless_paused: bool = False) -> None:
    lock_tenants(tenant_id)
    run = Run.objects.filter(tenant_id=tenant_id, pk=run_id).first()
    if run is None or run.is_final:
        return
    if unless_paused and Approval.objects.filter(run__in=run.with_children).exists():
        return
    if run.status == "running":
        endings.request_cancel(run)
    else:
        endings.end(run)


def note_answer(run_id: str, *, is_sent: bool) -> None:
    """Once a run's answer has gone out, an equal request is a new message and not a retry."""
    runs = Run.objects.filter(pk=run_id).exclude(fingerprint=None)
    runs.update(answered_at=timezone.now() if is_sent else None)


async def note_departure(
    tenant_id: int, run_id: str, client: str, got: Literal["outcome", "run", "nothing"]
) -> None:
    """Record what the client of a call from outside got, when it stops waiting."""
    await retry_while_unavailable(writer.write, Departure(tenant_id, run_id, client, got))


def note_client_gone(run_id: str, client: str) -> None:
    """The client got no answer, so every process may now take an equal request for its retry."""
    Run.objects.filter(pk=run_id, client=client).update(client="")


@transaction.atomic
def cancel_abandoned(tenant_id: int, run_id: str, *, unless_acted: bool) -> None:
    """Cancel a run whose client has left, unless it asked for approval or a retry has joined it.

    With `unless_acted`, a run that has begun to write goes on, so that a retry gets its answer.
    """
    lock_tenants(tenant_id)
    runs = Run.objects.filter(pk=run_id, client="")
    if (runs.exclude(repeats.MAY_HAVE_WRITTEN) if unless_acted else runs).exists():
        cancel(tenant_id, run_id, unless_paused=True)
