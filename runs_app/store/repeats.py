"""Finding the earlier run that a request repeats."""

from datetime import timedelta

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from runs_app.models import Run, ToolCall
from runs_app.repeats import EqualRequestWaiting, Evidence, is_waiting_here, process_of
from runs_app.run_requests import PreparedRun
from runs_app.store.locks import is_connected
from runs_app.store.queue import live_processes
from sessions_app.lib.bus import PROCESS
from sessions_app.models.keys import digest_of
from sessions_app.parts import text_of

IDEMPOTENCY_WINDOW = timedelta(hours=24)
# How long after its end a run whose answer never went out can be joined.
UNANSWERED_WINDOW = timedelta(minutes=15)
# An answer that went out can still be lost on its way, which only the client can tell.
LOST_ANSWER_WINDOW = timedelta(minutes=2)

_UNFINISHED = Q(finished_at=None, cancel_requested=False)
# Relay cannot see what a connected agent does, so any that has had the message may have written.
_REACHED_AGENT = Q(is_delivered=True)
MAY_HAVE_WRITTEN = Q(has_writes=True) | _REACHED_AGENT


def join_repeated_run(prepared: PreparedRun) -> Run | None:
    """The run that the request repeats, if any. The request's client becomes that run's client."""
    runs = Run.objects.filter(replaced_by="").select_related("session").defer(*Run.REQUEST)
    evidence = prepared.evidence
    run = _regenerated(runs, prepared) if evidence.regenerates else _unanswered(runs, evidence)
    if run:
        Run.objects.filter(pk=run.pk).update(client=evidence.client)
    elif not evidence.message_id:
        # From now on, a retry is one of this request, and not of those that were answered.
        answered = Run.objects.filter(fingerprint=evidence.fingerprint).exclude(answered_at=None)
        answered.update(fingerprint=None)
    return run


def _unanswered(runs: QuerySet[Run], evidence: Evidence) -> Run | None:
    """Find a run whose client left without its answer, or says that it lost the answer.

    While its client is still waiting, an equal request is another client's, and needs its own run.
    """
    now = timezone.now()
    runs = runs.filter(
        _UNFINISHED | MAY_HAVE_WRITTEN,
        Q(finished_at=None) | Q(finished_at__gt=now - UNANSWERED_WINDOW),
        fingerprint=evidence.fingerprint,
    )
    if evidence.may_have_lost_answer:
        runs = runs.filter(Q(answered_at=None) | Q(answered_at__gt=now - LOST_ANSWER_WINDOW))
    else:
        # Once the conversation has moved on, the same words are a new message.
        since = Run.objects.filter(session=OuterRef("session"), pk__gt=OuterRef("pk"))
        since = since.filter(~Q(kind=Run.CALL), created_at__gt=OuterRef("finished_at"))
        runs = runs.filter(~Exists(since), answered_at=None)
    runs = runs.order_by(F("answered_at").desc(nulls_first=True), "-id")
    clients = dict(runs.filter(answered_at=None).values_list("pk", "client"))
    waiting = set() if evidence.message_id else still_waiting(evidence, set(clients.values()))
    if abandoned := [id for id, client in clients.items() if client not in waiting]:
        return runs.get(pk=abandoned[0])
    if evidence.may_have_lost_answer:
        return runs.filter(client_retries__lt=evidence.retries).first()
    if waiting and not evidence.has_waited:
        raise EqualRequestWaiting
    return None


def still_waiting(evidence: Evidence, clients: set[str]) -> set[str]:
    others = set(map(process_of, clients)) - {PROCESS, ""}
    alive = set(filter(is_connected, others & live_processes())) if others else set()
    return {
        client
        for client in clients
        if process_of(client) in alive or is_waiting_here(evidence.fingerprint, client)
    }


def _regenerated(runs: QuerySet[Run], prepared: PreparedRun) -> Run | None:
    """A message whose run has written, or still may, keeps that run as its answer."""
    evidence = prepared.evidence
    # Only a call that has started, or has asked for approval, has a target.
    writes = ToolCall.objects.filter(run=OuterRef("pk")).exclude(target="")
    writes = writes.exclude(approval__status__in=("rejected", "expired", "cancelled"))
    # A chat that was loaded from Relay knows each message by the id of its run.
    loaded = Q(pk=evidence.message_id, prompt=text_of(prepared.request.parts))
    runs = runs.filter(session__app=prepared.caller.app, session__name=prepared.request.session)
    runs = runs.filter(Q(fingerprint=evidence.fingerprint) | loaded)
    return runs.filter(_UNFINISHED | _REACHED_AGENT | Exists(writes)).last()


def erased_key(key: str) -> str:
    """What is stored in place of an erased run's Idempotency-Key, which may itself be content."""
    return f"erased:{digest_of(key)}"


def erase_keys(runs: QuerySet[Run]) -> None:
    """A run that reached a tool or an agent keeps a digest of its key, so no retry starts anew."""
    keyed = runs.filter(is_erased=False).exclude(idempotency_key=None)
    recent = keyed.filter(Run.MAY_HAVE_ACTED, created_at__gt=timezone.now() - IDEMPOTENCY_WINDOW)
    kept = [
        Run(pk=id, idempotency_key=erased_key(key or ""))
        for id, key in recent.values_list("pk", "idempotency_key")
    ]
    keyed.update(idempotency_key=None)
    Run.objects.bulk_update(kept, ["idempotency_key"], batch_size=500)
