"""Charging requests to embeddings and transcription endpoints against budgets, as usage."""

import math
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from runs_app.budgets import Accounts, Reservation, add_usage, limits_for, quota_exceeded
from runs_app.models import Usage
from runs_app.registry.prices import embedding_price
from runs_app.store.locks import lock_tenants
from sessions_app.auth.callers import revisions
from sessions_app.models import App, Session
from skills_app.catalog import catalog_of
from skills_app.knowledge.metering import Bill

# For a model of the operator's that has no published price, in US dollars per million tokens.
DEFAULT_PRICE = 0.1


def check_budgets(bill: Bill, tokens: int, **_: Any) -> None:
    """Nothing is reserved, because one request costs little."""
    reservation = _reservation_for(bill, tokens)
    if reservation.least and (
        name := Accounts([(bill.tenant_id, reservation)]).exhausted(bill.tenant_id, reservation)
    ):
        raise quota_exceeded(name)


def charge(bill: Bill, tokens: int, **_: Any) -> None:
    reservation, accounts = _reservation_for(bill, tokens), Accounts()
    apps = App.objects.filter(tenant=bill.tenant_id).order_by("pk").values_list("pk", flat=True)
    row = dict.fromkeys(Usage.COUNTS, 0) | {
        "tenant_id": bill.tenant_id,
        "day": timezone.now().date().isoformat(),
        "model": bill.model,
        "skill": bill.payer.skill,
        "app_id": bill.payer.app_id or apps.first(),
        "tokens_in": tokens,
        "cost": reservation.least,
    }
    accounts.add(bill.tenant_id, reservation.limits, spent=reservation.least)
    with transaction.atomic():
        lock_tenants(bill.tenant_id)
        accounts.save()
        # The user may have been erased during the request, and must then stay so.
        is_erased = Session.objects.filter(pk=bill.payer.session_id, name=None).exists
        user_id = "" if bill.payer.user_id and is_erased() else bill.payer.user_id
        add_usage([(user_id, row)] if row["app_id"] else [])


def _reservation_for(bill: Bill, tokens: int) -> Reservation:
    catalog = catalog_of(bill.tenant_id, revisions([bill.tenant_id])[bill.tenant_id])
    limits = limits_for(catalog, bill.payer, on_operator=bill.on_operator)
    cost = math.ceil(tokens * _usd_per_million(bill) * 1000) if bill.cost is None else bill.cost
    return Reservation(limits, cost, 0, 0)


def _usd_per_million(bill: Bill) -> float:
    if bill.on_operator and settings.RELAY_EMBEDDING_PRICE is not None:
        return settings.RELAY_EMBEDDING_PRICE
    if (published := embedding_price(bill.base_url, bill.model)) is not None:
        return published
    return DEFAULT_PRICE if bill.on_operator else 0
