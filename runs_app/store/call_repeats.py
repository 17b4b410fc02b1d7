"""Finding the earlier call that a call from outside repeats, when it has no Idempotency-Key.

A call joins an equal one that is waiting for a person, or whose caller left without its outcome.
Once an outcome has been delivered, an equal call is a new one.
"""

from collections import defaultdict
from typing import Literal, NamedTuple

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from runs_app.models import Run
from runs_app.repeats import EqualRequestWaiting
from runs_app.run_requests import PreparedRun
from runs_app.store.locks import lock_tenants
from runs_app.store.repeats import IDEMPOTENCY_WINDOW, UNANSWERED_WINDOW, still_waiting
from sessions_app.database import bulk

MAX_WAITING = 100  # in one session

# The outcome of a call that waited is kept for longer, because a person may take hours to answer,
# and the agent as long to ask again.
_UNDELIVERED = f"""
    SELECT fingerprint, id, client, has_waited, finished_at IS NULL FROM runs_app_run
    WHERE fingerprint IS NOT NULL AND fingerprint {bulk.ANY} AND (
        finished_at IS NULL
        OR answered_at IS NULL AND (finished_at > %s OR has_waited AND finished_at > %s)
    ) ORDER BY id
"""
_CLIENT_GONE = "UPDATE runs_app_run SET client = '' WHERE id = %s AND client = %s"


class _Earlier(NamedTuple):
    id: str
    client: str
    has_waited: bool
    is_unfinished: bool


class Departure(NamedTuple):
    """A caller has stopped waiting for a call."""

    tenant_id: int
    run_id: str
    client: str
    # With "run", the caller got the run while it waited, and will read the outcome by the run's id.
    got: Literal["outcome", "run", "nothing"]


class TooManyWaiting(Exception):
    """A model that varies its input for ever must not fill the reviewers' inbox."""


class RepeatedCalls:
    """The calls that the requests of one commit may repeat."""

    def __init__(self, prepared_runs: list[PreparedRun]) -> None:
        calls = [each for each in prepared_runs if each.kind == Run.CALL]
        self._found: dict[str, list[_Earlier]] = defaultdict(list)
        if fingerprints := list({each.evidence.fingerprint for each in calls} - {""}):
            now = timezone.now()
            since = [bulk.timestamp(now - each) for each in (UNANSWERED_WINDOW, IDEMPOTENCY_WINDOW)]
            for fingerprint, *row in bulk.select(_UNDELIVERED, fingerprints, *since):
                self._found[fingerprint].append(_Earlier(*row))

    def join(self, prepared: PreparedRun) -> Run | None:
        """The run that the request repeats, if any. The request's client becomes that run's."""
        evidence, found = prepared.evidence, self._found[prepared.evidence.fingerprint]
        # A read that needs nobody's answer is simply made again, so that its result is current.
        if not (earlier := [each for each in found if each.has_waited or prepared.may_write]):
            return None
        connected = still_waiting(evidence, {each.client for each in earlier})
        for each in earlier:
            if each.client not in connected or (each.has_waited and each.is_unfinished):
                found[found.index(each)] = each._replace(client=evidence.client)
                run = Run.objects.filter(pk=each.id)
                run.update(client=evidence.client, answered_at=None)
                return run.select_related("session").defer(*Run.REQUEST).get()
        if not evidence.has_waited:
            raise EqualRequestWaiting
        return None


def note_departures(departures: list[Departure]) -> None:
    delivered, handed_over = [], []
    for each in departures:
        if each.got == "outcome":
            delivered.append({"id": each.run_id, "fingerprint": None})
        elif each.got == "run":
            handed_over.append({"id": each.run_id, "answered_at": bulk.timestamp(timezone.now())})
        else:
            bulk.execute(_CLIENT_GONE, each.run_id, each.client)
    bulk.update(Run, delivered)
    bulk.update(Run, handed_over)


@transaction.atomic
def begin_wait(run: Run) -> str:
    """Note that the run's call waits. If an equal call waits already, return that one's run."""
    lock_tenants(run.tenant_id)
    unfinished = ("queued", "running", "awaiting_approval")
    others = Run.objects.filter(~Q(pk=run.pk), session=run.session_id, status__in=unfinished)
    waiting = dict(others.filter(has_waited=True).values_list("fingerprint", "pk"))
    if first := waiting.get(run.fingerprint):
        return first
    if len(waiting) >= MAX_WAITING:
        raise TooManyWaiting
    Run.objects.filter(pk=run.pk).update(has_waited=True)
    return ""
