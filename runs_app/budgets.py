"""Budgets: which accounts pay for a model call, what it reserves, and what is left in them."""

import functools
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypedDict

from django.conf import settings

from runs_app.end_users import DEFAULT_PARTS, digest_of_user
from runs_app.models import Run, Spend, Usage, UserUsage
from runs_app.models.usage import nanos
from runs_app.providers.base import Answer, Model, likely_tokens
from sessions_app.database import bulk
from sessions_app.database.bulk import Row
from sessions_app.errors import RelayError
from skills_app.catalog import Catalog
from skills_app.knowledge.metering import Payer

MIN_OUTPUT_TOKENS = 256
# This is half of the usual figure, so that a reservation also covers dense text.
BYTES_PER_TOKEN = 2
# An advance allows for this much history and context, whose size admission does not know.
ADVANCE_BYTES = 2**18

USER_ACCOUNTS = "user/"
_SUMS = (*Usage.COUNTS, *Usage.REPORTED)
_NAMES = {"all": "The tenant's budget", "operator": "The operator's cap for this tenant"}

_ACCOUNTS = f"""
    SELECT tenant_id, account, spent, reserved FROM runs_app_spend
    WHERE tenant_id {bulk.ANY} AND account {bulk.ANY}
"""


@dataclass(frozen=True)
class Reservation:
    """A call reserves enough for its longest answer or, if less is left, for a shorter one."""

    limits: dict[str, int | None]  # The limit of each account that pays, or None if it has none.
    for_input: int
    per_output_token: float
    max_tokens: int

    @property
    def least(self) -> int:
        return self.for_input + math.ceil(
            self.per_output_token * min(MIN_OUTPUT_TOKENS, self.max_tokens)
        )

    @property
    def most(self) -> int:
        return self.for_input + math.ceil(self.per_output_token * self.max_tokens)

    def tokens_within(self, reserved: int) -> int:
        if reserved >= self.most:
            return self.max_tokens
        return int((reserved - self.for_input) / self.per_output_token)


class OpenCall(TypedDict):
    """A model call in flight, and what it is known or thought to have used so far."""

    model: str
    accounts: list[str]
    counts: dict[str, int]


@dataclass(frozen=True)
class Advance:
    """What admission reserves for a run's first model call, so that the call needs no commit."""

    reservation: Reservation
    call: OpenCall


def account(name: str) -> str:
    """This month's account of a budget: `all`, `operator` or `key:<id>`."""
    return time.strftime("%Y-%m/", time.gmtime()) + name


def todays_user_accounts() -> str:
    """How the name of each end user's account for today begins."""
    return USER_ACCOUNTS + time.strftime("%Y-%m-%d/", time.gmtime())


def limits_for(catalog: Catalog, payer: Payer, *, on_operator: bool) -> dict[str, int | None]:
    """The accounts that a call is paid from, each with its limit."""
    tenant = catalog.tenant
    budgets = {"all": tenant.budget_usd}
    if on_operator:
        cap = tenant.operator_budget_usd
        budgets["operator"] = settings.RELAY_TENANT_BUDGET_USD if cap is None else cap
    if payer.key_id:
        budgets[f"key:{payer.key_id}"] = catalog.key_budgets.get(payer.key_id)
    limits = {account(name): None if usd is None else nanos(usd) for name, usd in budgets.items()}
    if payer.user_id or (payer.has_client_token and payer.session_id):
        user = digest_of_user(tenant.pk, payer.user_id, payer.session_id)
        name = f"{todays_user_accounts()}{payer.app_id}/{user}"
        limits[name] = _daily_limit(catalog, payer, limits.values())
    return limits


def _daily_limit(catalog: Catalog, payer: Payer, monthly: Iterable[int | None]) -> int | None:
    """The app's budget for each user or, for a client token, a part of the smallest monthly one."""
    app = catalog.apps.get(payer.app_id)
    if app and app.user_budget_usd is not None:
        return nanos(app.user_budget_usd)
    parts = [limit // DEFAULT_PARTS for limit in monthly if limit is not None]
    return min(parts, default=None) if payer.has_client_token else None


def reservation_for(catalog: Catalog, payer: Payer, model: Model, size: int) -> Reservation:
    """The reservation for a call that sends this many bytes."""
    limits = limits_for(catalog, payer, on_operator=model.on_operator)
    return _priced(limits, model, size)


def advance_on(reservation: Reservation, model: Model, size: int) -> Advance:
    """The advance for a call of which this many bytes are known."""
    roomy = _priced(reservation.limits, model, size + ADVANCE_BYTES)
    return Advance(roomy, open_call_for(reservation, model, size))


def open_call_for(reservation: Reservation, model: Model, size: int) -> OpenCall:
    """If the process dies before the provider reports usage, this estimate is charged."""
    counts = counts_of(model, Answer(tokens_in=likely_tokens(size)))
    return OpenCall(model=model.name, accounts=list(reservation.limits), counts=counts)


def counts_of(model: Model, answer: Answer) -> dict[str, int]:
    return answer.counts | {"cost": model.cost_of(answer)}


def _priced(limits: dict[str, int | None], model: Model, size: int) -> Reservation:
    tokens = size // BYTES_PER_TOKEN
    price = model.price_at(tokens)
    for_input = math.ceil(tokens * max(price.input, price.cache_write))
    return Reservation(limits, for_input, price.output, model.max_tokens)


def payer_of(run: Run) -> Payer:
    return Payer(
        run.app_id, run.key_id, run.skill, run.user_id, run.session_id, run.has_client_token
    )


def quota_exceeded(account: str) -> RelayError:
    if account.startswith(USER_ACCOUNTS):
        message = "This end user's budget has too little left today for a model call."
        return RelayError("quota_exceeded", message)
    name = _NAMES.get(account.partition("/")[2], "This key's budget")
    return RelayError("quota_exceeded", f"{name} has too little left this month for a model call.")


def add_usage(charges: Iterable[tuple[str, Row]]) -> None:
    """Add rows of usage to the day's totals. Each comes with its end user's id, if it has one."""
    totals: dict[type[Usage | UserUsage], dict[tuple[object, ...], Row]] = {
        Usage: {},
        UserUsage: {},
    }

    def add(model: type[Usage | UserUsage], row: Row) -> None:
        key = (row["app_id"], row["day"], row["model"], row["skill"], row.get("user_digest"))
        before = totals[model].get(key, {})
        totals[model][key] = row | {name: row.get(name, 0) + before.get(name, 0) for name in _SUMS}

    for user_id, row in charges:
        add(Usage, row)
        if user_id:
            add(UserUsage, row | {"user_digest": digest_of_user(row["tenant_id"], user_id)})
    for model, rows in totals.items():
        bulk.insert(model, list(rows.values()), or_add=_SUMS)


class Accounts:
    """What is spent and reserved of each budget, as one transaction reads and changes it."""

    def __init__(self, reservations: Iterable[tuple[int, Reservation]] = ()) -> None:
        """Reads the accounts that limit these reservations. The caller holds the tenants' locks."""
        keys = {
            (tenant_id, account)
            for tenant_id, reservation in reservations
            for account, limit in reservation.limits.items()
            if limit is not None
        }
        columns = [list(set(column)) for column in zip(*keys, strict=True)]
        self._rows = bulk.select_later(_ACCOUNTS, *columns) if keys else ()
        self._changes: dict[tuple[int, str], Row] = {}

    @functools.cached_property
    def _before(self) -> dict[tuple[int, str], tuple[int, int]]:
        return {(row[0], row[1]): row[2:] for row in self._rows}

    def exhausted(self, tenant_id: int, reservation: Reservation) -> str | None:
        """An account that has too little left for the call, even if no other call reserved any."""
        for account, left, _ in self._balances(tenant_id, reservation):
            if left < reservation.least or left <= 0:
                return account
        return None

    def contended(self, tenant_id: int, reservation: Reservation) -> str | None:
        """An account that is too short for the call until other calls free their reservations."""
        for account, left, reserved in self._balances(tenant_id, reservation):
            if reserved and left - reserved < reservation.most:
                return account
        return None

    def has_plenty(self, tenant_id: int, reservation: Reservation) -> bool:
        """Whether the call would take at most half of what is free in each account."""
        balances = self._balances(tenant_id, reservation)
        return all(left - reserved >= 2 * reservation.most for _, left, reserved in balances)

    def reserve(self, tenant_id: int, reservation: Reservation) -> int:
        """Returns what was reserved. No account may be exhausted or contended."""
        amount = min(
            [reservation.most, *(left for _, left, _ in self._balances(tenant_id, reservation))]
        )
        self.add(tenant_id, reservation.limits, reserved=amount)
        return amount

    def add(
        self, tenant_id: int, accounts: Iterable[str], *, spent: int = 0, reserved: int = 0
    ) -> None:
        for account in accounts:
            blank = {"tenant_id": tenant_id, "account": account, "spent": 0, "reserved": 0}
            change = self._changes.setdefault((tenant_id, account), blank)
            change["spent"] += spent
            change["reserved"] += reserved

    def save(self) -> None:
        bulk.insert(Spend, list(self._changes.values()), or_add=("spent", "reserved"))

    def _balances(self, tenant_id: int, reservation: Reservation) -> Iterable[tuple[str, int, int]]:
        """Each account that has a limit, with what is unspent and how much of that is reserved."""
        for account, limit in reservation.limits.items():
            if limit is not None:
                spent, reserved = self._before.get((tenant_id, account), (0, 0))
                change = self._changes.get((tenant_id, account), {})
                yield (
                    account,
                    limit - spent - change.get("spent", 0),
                    reserved + change.get("reserved", 0),
                )
