"""Preparing, starting, cancelling and accepting results. The API and the admin call this."""

from dataclasses import dataclass, field

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from runs_app.budgets import Accounts, Reservation, limits_for
from runs_app.evals import cases, estimates
from runs_app.evals.setups import Setup
from runs_app.models import CaseResult, EvalResult, EvalSuite
from runs_app.models.usage import PER_USD
from runs_app.providers.base import Model
from runs_app.registry.selection import choose_model, model_named
from runs_app.store.locks import lock_tenants
from sessions_app import storage
from sessions_app.auth.callers import Caller
from sessions_app.errors import RelayError, invalid, not_found
from sessions_app.lib import jsontext
from sessions_app.lib.bus import bus
from sessions_app.lib.ids import new_id
from skills_app.catalog import Catalog, present_catalog
from skills_app.knowledge.metering import Payer
from skills_app.models import Tier

MAX_RUNNING = 5  # for each tenant
TOPIC = "evals"  # On the bus: a result has been started or ended.


@dataclass(frozen=True)
class Options:
    """What to try in place of the suite's own settings."""

    skills: list[str] = field(default_factory=list)
    model: str = ""
    repeats: int = 0
    baseline: str = ""  # A result's id, or "none".
    catalog: Catalog | None = None  # That of an unapplied file.


@dataclass
class Prepared:
    """An unsaved result and its cases."""

    result: EvalResult
    cases: list[CaseResult]
    cost: Reservation  # The estimate, with the accounts that would pay it.


def results_of(tenant_id: int) -> QuerySet[EvalResult]:
    return EvalResult.objects.filter(tenant=tenant_id).defer("setup")


def baseline_of(tenant_id: int, suite: str) -> EvalResult | None:
    accepted = results_of(tenant_id).filter(suite_name=suite).exclude(accepted_at=None)
    return accepted.order_by("-accepted_at").first()


def prepare(caller: Caller, suite: EvalSuite, options: Options) -> Prepared:
    """Fix what the suite is played against, and estimate the cost. This stores nothing."""
    present = present_catalog(caller.tenant.pk)
    tried = options.catalog or present
    names = options.skills or suite.skills
    defaults = [each for each in tried.skills.values() if each.is_default]
    setup = Setup.of(tried, tried.skills_named(names) if names else defaults)
    model = _applied(present, choose_model(tried, setup.plan.tier, options.model or suite.model))
    rows, repeats = _cases_of(suite), options.repeats or suite.repeats
    read = [cases.read(each.content) for each in rows]
    has_rubric = any(check.rubric for case in read for check in case.checks)
    judge = choose_model(present, Tier.BALANCED, suite.judge_model) if has_rubric else None
    estimate = repeats * sum(estimates.cost_of(each, setup.plan, model, judge) for each in read)
    result = EvalResult(
        tenant=caller.tenant,
        suite_id=suite.pk,
        suite_name=suite.name,
        app=caller.app,
        key_id=caller.key_id,
        skills=setup.plan.skills,
        model=model.name,
        judge_model=judge.name if judge else "",
        repeats=repeats,
        has_file=options.catalog is not None,
        is_experiment=bool(options.catalog or options.skills or options.model)
        or repeats < suite.repeats,
        setup=msgspec.to_builtins(setup),
        baseline=_baseline(caller, suite, options.baseline),
        estimate=estimate,
        total=len(rows) * repeats,
    )
    asked = [result.setup, model.name, result.judge_model, repeats, options.baseline]
    result.request_digest = cases.digest_of([*asked, [each.digest for each in rows]])
    limits = limits_for(present, Payer(caller.app.pk, caller.key_id), on_operator=model.on_operator)
    return Prepared(result, rows, Reservation(limits, estimate, 0, 0))


def _applied(present: Catalog, model: Model) -> Model:
    """A file can choose among the tenant's models. Its own providers and prices are never used."""
    try:
        return model_named(present, model.name)
    except RelayError:
        raise invalid("model", f"Apply the provider of {model.name} before you try it.") from None


def _cases_of(suite: EvalSuite) -> list[CaseResult]:
    rows = [CaseResult(name=each["name"], content=each) for each in suite.cases]
    for each in suite.recorded.order_by("pk") if suite.pk else ():
        rows.append(CaseResult(name=each.name, content=each.content, recorded=each))
    if not rows:
        raise invalid("cases", f"The suite {suite} has no cases.")
    if len({each.name for each in rows}) < len(rows):
        raise invalid("cases", "A written case has the name of one that was made from a run.")
    for row in rows:
        row.digest = cases.digest_of(cases.content_of(cases.read(row.content)))
    return rows


def _baseline(caller: Caller, suite: EvalSuite, id: str) -> EvalResult | None:
    if id in ("", "none"):
        return None if id else baseline_of(caller.tenant.pk, suite.name)
    if not (named := results_of(caller.tenant.pk).filter(pk=id).first()):
        raise not_found("eval_result", id)
    if named.status != "done" or named.suite_name != suite.name:
        raise invalid("baseline", f"Name a result of the suite {suite} that is done.")
    return named


@transaction.atomic
def start(prepared: Prepared, idempotency_key: str = "") -> EvalResult:
    """A repeat of a request gets the result that the first one started, while that still runs."""
    result, tenant_id = prepared.result, prepared.result.tenant_id
    lock_tenants(tenant_id)
    running = results_of(tenant_id).filter(status="running")
    same = results_of(tenant_id).filter(idempotency_key=idempotency_key)
    same = same if idempotency_key else running.filter(request_digest=result.request_digest)
    if earlier := same.filter(suite_name=result.suite_name).first():
        if earlier.request_digest != result.request_digest:
            raise RelayError("idempotency_conflict", "This key started a different result.")
        return earlier
    if running.count() >= MAX_RUNNING:
        message = f"{MAX_RUNNING} evals are running already. Wait for one, or cancel it."
        raise RelayError("rate_limited", message, retry_after=10)
    if result.estimate and Accounts([(tenant_id, prepared.cost)]).exhausted(
        tenant_id, prepared.cost
    ):
        cost = f"${result.estimate / PER_USD:,.4f}"
        raise RelayError("quota_exceeded", f"A budget has less left than the estimate of {cost}.")
    _check_still_there(prepared)
    contents = [each.content for each in prepared.cases]
    storage.use(result.tenant, len(jsontext.encode([result.setup, contents])))
    result.id, result.idempotency_key = new_id("eval"), idempotency_key
    result.save(force_insert=True)
    for row in prepared.cases:
        row.result = result
    CaseResult.objects.bulk_create(prepared.cases, batch_size=100)
    bus.publish_on_commit(TOPIC)
    return result


def _check_still_there(prepared: Prepared) -> None:
    """A case that was erased after it was read must not be stored again."""
    result, ids = prepared.result, {each.recorded_id for each in prepared.cases} - {None}
    suite = EvalSuite.objects.filter(pk=result.suite_id).first() if result.suite_id else None
    left = set(suite.recorded.values_list("pk", flat=True)) if suite else set()
    if (result.suite_id and not suite) or ids - left:
        raise RelayError("unavailable", "The suite has just changed. Try again.", retry_after=1)
    if result.baseline_id and not EvalResult.objects.filter(pk=result.baseline_id).exists():
        result.baseline = None


@transaction.atomic
def end(result: EvalResult, status: str, error: str = "") -> None:
    """End a result before all its trials have. Those that have ended are kept."""
    lock_tenants(result.tenant_id)
    running = EvalResult.objects.filter(pk=result.pk, status="running")
    if running.update(
        status=status, error=error, is_ok=False, finished_at=timezone.now(), setup=None
    ):
        result.cases.update(content=None)
        bus.publish_on_commit(TOPIC)


def accept(result: EvalResult) -> None:
    """Make it the suite's baseline, so that the cases that fail in it may go on failing."""
    if result.status != "done" or result.errors:
        raise invalid("id", "Only a result that is done, with no error, can be a baseline.")
    EvalResult.objects.filter(pk=result.pk).update(accepted_at=timezone.now())
