"""The transactions by which a process claims a result, stores its trials, and finishes it."""

import msgspec
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from runs_app.evals import charges, results
from runs_app.evals.comparisons import Comparison
from runs_app.evals.trials import Trial
from runs_app.models import CaseResult, EvalReservation, EvalResult
from runs_app.models.usage import PER_USD
from runs_app.store.locks import lock_tenants
from runs_app.store.queue import live_processes
from sessions_app import storage
from sessions_app.database import bulk
from sessions_app.lib import jsontext
from sessions_app.lib.bus import PROCESS

KEPT = 50  # A suite's older results are deleted, but for its baseline.
MAX_CRASHES = 3
# A provider that is down costs every trial its whole time for retries, and the verdict is settled.
MAX_FIRST_ERRORS = 12

_PROCESSES = """
    SELECT id, process FROM runs_app_evalresult WHERE status = 'running'
    UNION ALL SELECT '', process FROM runs_app_evalreservation
"""


def look_around(held: set[str], trusts_leases: bool) -> tuple[set[str], list[EvalResult]]:
    """Charge the calls of dead processes, and claim the results that nobody is playing.

    Returns the ids of all the results that this process should be playing, and those just claimed.
    """
    rows = bulk.select(_PROCESSES)
    others = {process for _, process in rows} - {"", PROCESS}
    dead = others - live_processes() if others and trusts_leases else set()
    for each in EvalReservation.objects.filter(process__in=dead) if dead else ():
        charges.settle(each.tenant_id, each.pk)
    free = [(id, by) for id, by in rows if id and id not in held and by in ("", PROCESS, *dead)]
    claimed = [result for id, by in sorted(free) if (result := _claim(id, by))]
    return {id for id, by in rows if by == PROCESS} | {each.pk for each in claimed}, claimed


def _claim(id: str, previous: str) -> EvalResult | None:
    unclaimed = EvalResult.objects.filter(pk=id, status="running", process=previous)
    if not unclaimed.update(process=PROCESS, crashes=F("crashes") + int(bool(previous))):
        return None
    result = EvalResult.objects.filter(pk=id, status="running").first()
    if result and result.crashes >= MAX_CRASHES:
        results.end(result, "failed", "Relay stopped several times while it played this.")
        return None
    return result


def _ours(result: EvalResult) -> QuerySet[EvalResult]:
    return EvalResult.objects.filter(pk=result.pk, status="running", process=PROCESS)


def hand_back(result: EvalResult) -> None:
    if charges.has_lost_its_key(result):
        results.end(result, "cancelled", "The key that started it was revoked.")
    _ours(result).update(process="")


def unfinished_cases(result: EvalResult) -> list[int]:
    return list(result.cases.exclude(content=None).values_list("pk", flat=True))


def load_case(id: int) -> CaseResult | None:
    """None if it has been erased, or has no more trials to play."""
    return CaseResult.objects.filter(pk=id).exclude(content=None).defer("trials").first()


@transaction.atomic
def keep(result: EvalResult, case: CaseResult, trial: Trial) -> None:
    """Store the case's next trial. It is safe to repeat, and stores nothing for an erased case."""
    lock_tenants(result.tenant_id)
    row = CaseResult.objects.filter(pk=case.pk).defer("content").first()
    if not row or row.done != case.done:
        return
    passes, errors = int(trial.outcome == "passed"), int(trial.outcome == "error")
    if not _ours(result).update(
        done=F("done") + 1, passes=F("passes") + passes, errors=F("errors") + errors, crashes=0
    ):
        return
    shown = msgspec.structs.asdict(trial)
    row.trials.append(shown | {"cost_usd": trial.cost / PER_USD})
    del row.trials[-1]["cost"]
    row.passes, row.errors = row.passes + passes, row.errors + errors
    row.failures += trial.outcome == "failed"
    row.cost, row.ms = row.cost + trial.cost, row.ms + trial.ms
    if row.done == result.repeats:
        row.content = None
    row.save()
    storage.use(result.tenant, len(jsontext.encode(trial)), may_refuse=False)
    only_errors = _ours(result).filter(done=MAX_FIRST_ERRORS, errors=MAX_FIRST_ERRORS)
    if errors and result.total > MAX_FIRST_ERRORS and only_errors.exists():
        results.end(result, "failed", f"Its first {MAX_FIRST_ERRORS} trials all ended in an error.")


def finish(result: EvalResult) -> None:
    """A result of what is in use becomes the baseline if it passes, and no case is worse at all.

    Otherwise a case could sink from always passing to always failing, each step within noise.
    """
    if not (stored := _ours(result).defer("setup").first()):
        return
    stored.status, now = EvalResult.Status.DONE, timezone.now()
    comparison = Comparison(stored.baseline, stored)
    is_ok, is_no_worse = not comparison.problems, all(e.drop <= 0 for e in comparison.pairs)
    present = results.baseline_of(result.tenant_id, result.suite_name)
    is_accepted = is_ok and is_no_worse and not stored.is_experiment and present == stored.baseline
    with transaction.atomic():
        lock_tenants(result.tenant_id)
        _ours(result).update(
            status="done",
            is_ok=is_ok,
            finished_at=now,
            setup=None,
            accepted_at=now if is_accepted else None,
        )
        _forget_old(result, but=present)


def _forget_old(result: EvalResult, but: EvalResult | None) -> None:
    own = results.results_of(result.tenant_id).filter(suite_name=result.suite_name)
    in_use = {*own.filter(status="running").values_list("baseline", flat=True), but and but.pk}
    ended = own.exclude(status="running").order_by("-pk").values_list("pk", flat=True)
    own.filter(pk__in=set(ended[KEPT:]) - in_use).delete()
    storage.note_removal(result.tenant_id)
