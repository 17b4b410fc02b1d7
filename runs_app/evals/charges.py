"""Reserving and charging the model calls of trials, in the same accounts as those of real runs."""

from dataclasses import replace
from typing import NamedTuple

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from runs_app.budgets import USER_ACCOUNTS, Accounts, OpenCall, Reservation, add_usage
from runs_app.models import EvalReservation, EvalResult
from runs_app.store.locks import lock_tenants
from sessions_app.lib.bus import PROCESS
from sessions_app.models import ApiKey, Tenant


class Reserved(NamedTuple):
    """With no amount, other calls have reserved what is left, unless a field below says more."""

    amount: int | None = None
    revision: int = 0
    exhausted: str | None = None
    must_stop: bool = False


def usage_name(suite: str) -> str:
    return f"eval:{suite}"


@transaction.atomic
def reserve(result: EvalResult, id: str, wanted: Reservation, call: OpenCall) -> Reserved:
    """It is safe to repeat. A case's end user is only played, so their own budget is left out."""
    lock_tenants(tenant_id := result.tenant_id)
    revision = Tenant.objects.values_list("revision", flat=True).get(pk=tenant_id)
    if stored := EvalReservation.objects.filter(pk=id).first():
        return Reserved(stored.amount, revision)
    is_ours = EvalResult.objects.filter(pk=result.pk, status="running", process=PROCESS).exists()
    if not is_ours or has_lost_its_key(result):
        return Reserved(must_stop=True)
    limits = {name: v for name, v in wanted.limits.items() if not name.startswith(USER_ACCOUNTS)}
    wanted = replace(wanted, limits=limits)
    accounts = Accounts([(tenant_id, wanted)])
    exhausted = accounts.exhausted(tenant_id, wanted)
    if exhausted or accounts.contended(tenant_id, wanted):
        return Reserved(None, revision, exhausted)
    amount = accounts.reserve(tenant_id, wanted)
    accounts.save()
    EvalReservation.objects.create(
        id=id,
        tenant_id=tenant_id,
        app_id=result.app_id,
        result_id=result.pk,
        skill=usage_name(result.suite_name),
        process=PROCESS,
        amount=amount,
        open_call=call | {"accounts": list(limits)},
    )
    return Reserved(amount, revision)


def has_lost_its_key(result: EvalResult) -> bool:
    key = ApiKey.objects.filter(pk=result.key_id).first() if result.key_id else None
    return bool(key and not key.allows("manage"))


@transaction.atomic
def note_use(tenant_id: int, id: str, counts: dict[str, int]) -> None:
    """Store what an open call has used so far, which is charged if this process dies."""
    lock_tenants(tenant_id)
    if row := EvalReservation.objects.filter(pk=id).first():
        row.open_call["counts"] = counts
        row.save(update_fields=["open_call"])


@transaction.atomic
def settle(tenant_id: int, id: str, counts: dict[str, int] | None = None) -> None:
    """Charge the call and free its reservation, once. With no counts, the stored ones are used."""
    lock_tenants(tenant_id)
    if not (row := EvalReservation.objects.filter(pk=id).first()):
        return
    call, accounts = row.open_call, Accounts()
    counts = counts or call["counts"]
    accounts.add(tenant_id, call["accounts"], spent=counts["cost"], reserved=-row.amount)
    accounts.save()
    place = {"tenant_id": tenant_id, "app_id": row.app_id, "skill": row.skill}
    day = timezone.now().date().isoformat()
    add_usage([("", place | {"day": day, "model": call["model"]} | counts)])
    EvalResult.objects.filter(pk=row.result_id).update(cost=F("cost") + counts["cost"])
    row.delete()
