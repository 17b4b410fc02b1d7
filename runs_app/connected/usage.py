"""Pricing and charging the usage that a connected agent reports. Relay cannot check it."""

import re
from datetime import timedelta
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from runs_app.budgets import Accounts, limits_for, payer_of
from runs_app.connected.links import Address
from runs_app.envelopes import UsageReport
from runs_app.journal import Journal
from runs_app.models import Event, Run
from runs_app.providers.base import Answer, Model
from runs_app.providers.demo import Demo
from runs_app.registry.prices import listing_of
from runs_app.registry.selection import find_model
from runs_app.store.locks import lock_tenants
from runs_app.store.write_batches import write_batches
from sessions_app.errors import RelayError
from sessions_app.models.keys import digest_of
from skills_app.catalog import Catalog, present_catalog

MAX_REPORTS = 1000  # for one event
# An agent may report just after its reply, or after a model call that a cancel did not stop.
LATE_WINDOW = timedelta(hours=1)
# Whose published prices are tried for a model that is not one of the tenant's.
_VENDORS = ("anthropic", "openai", "google", "mistral", "deepseek", "x-ai", "cohere")


class Charge(NamedTuple):
    model: str
    counts: dict[str, int]
    is_priced: bool
    digest: str  # Of the report's id, if it has one. An erased run keeps it.


def charge_for(report: UsageReport, tenant_id: int) -> Charge:
    """Loading the prices is slow, so call this on a thread."""
    answer = Answer(**report.tokens)  # type: ignore[arg-type]
    model = find_model(present_catalog(tenant_id), report.model) or _published(report.model)
    counts = answer.counts | {"cost": model.cost_of(answer) if model else 0}
    return Charge(report.model, counts, bool(model), report.id and digest_of(report.id))


def _published(name: str) -> Model | None:
    """Frameworks write a model's vendor before it, as in `openai:gpt-5` or `openai/gpt-5`."""
    vendor, *rest = re.split("[:/]", name, maxsplit=1)
    named = [(vendor, model) for model in rest]
    listings = (listing_of(*each) for each in [*named, *((each, name) for each in _VENDORS)])
    listing = next(filter(None, listings), None)
    return Model(name, Demo(), listing.prices) if listing else None


class Reports:
    """The reports that a run has counted."""

    def __init__(self, journal: Journal, digests: list[str]) -> None:
        self._journal, self._digests = journal, digests

    @staticmethod
    def stored(run: Run) -> list[str]:
        events = Event.objects.filter(run=run.id, type="model_call")
        return [event.get("report", "") for event in events.values_list("data", flat=True)]

    def add(self, charge: Charge, catalog: Catalog) -> None:
        if charge.digest and charge.digest in self._digests:
            return
        if len(self._digests) >= MAX_REPORTS:
            raise RelayError("rate_limited", f"One event may send {MAX_REPORTS:,} usage frames.")
        self._digests.append(charge.digest)
        accounts = limits_for(catalog, payer_of(self._journal.run), on_operator=False)
        self._journal.charge_reported(
            charge.model, list(accounts), charge.counts, charge.digest, is_priced=charge.is_priced
        )


@transaction.atomic
def add_late(address: Address, run_id: str, charge: Charge) -> None:
    """Charge an event that has ended."""
    lock_tenants(address[0])
    runs = Run.objects.filter(tenant=address[0], agent=address[1], kind="connected", pk=run_id)
    runs = runs.filter(is_delivered=True, finished_at__gt=timezone.now() - LATE_WINDOW)
    if not (run := runs.defer(*Run.REQUEST).first()):
        message = "This agent has no event with that event_id, or it ended over an hour ago."
        raise RelayError("event_not_found", message)
    journal, accounts = Journal(run), Accounts()
    Reports(journal, Reports.stored(run)).add(charge, present_catalog(run.tenant_id))
    write_batches([journal.take_batch()], accounts)
    accounts.save()
