"""What a tenant has spent, and the budget that it sets itself."""

from decimal import Decimal
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import QuerySet, Sum
from django.http import HttpRequest, HttpResponseBase

from runs_app.admin.words import IN_DOLLARS, cost
from runs_app.budgets import account
from runs_app.models import Spend, Usage
from runs_app.models.usage import nanos
from sessions_app.models import Tenant
from sessions_app.pages.access import tenant_of
from sessions_app.pages.export import csv_response
from sessions_app.pages.forms import OwnSettingsForm
from sessions_app.pages.logs import periods
from sessions_app.pages.registry import Menu, site_page
from sessions_app.pages.rendering import dollars, render_page, url_of
from sessions_app.pages.scoping import visible

GROUPS = {"skill": "skill", "model": "model", "app": "app__name", "day": "day"}
TOKENS = Usage.COUNTS[:-1]


class Meter(NamedTuple):
    """A month's spending against one budget."""

    name: str
    spent: int
    limit: Decimal | None
    link: str = ""

    @property
    def words(self) -> str:
        return cost(self.spent) + ("" if self.limit is None else f" of {dollars(self.limit)}")

    @property
    def percent(self) -> int:
        return min(100 * self.spent // (nanos(self.limit) or 1), 100) if self.limit else 100

    @property
    def tone(self) -> str:
        return "bad" if self.percent >= 95 else "warn" if self.percent >= 80 else "info"


def meters(tenant: Tenant) -> list[Meter]:
    """The tenant's own budget, the operator's cap, and then each key that has a budget."""
    accounts = Spend.objects.filter(tenant=tenant, account__startswith=account(""))
    spent = dict(accounts.values_list("account", "spent"))
    cap = tenant.operator_budget_usd
    cap = settings.RELAY_TENANT_BUDGET_USD if cap is None else cap
    keys = tenant.apikeys.filter(revoked_at=None).exclude(budget_usd=None).order_by("name")
    return [
        Meter("All models", spent.get(account("all"), 0), tenant.budget_usd),
        Meter("The operator's models", spent.get(account("operator"), 0), cap),
        *(
            Meter(f"Key {key}", spent.get(account(f"key:{key.pk}"), 0), key.budget_usd, url_of(key))
            for key in keys
        ),
    ]


class BudgetForm(OwnSettingsForm):
    class Meta:
        model = Tenant
        fields = ("budget_usd",)


@site_page("budget", "Budget", menu=Menu("Settings", "savings", 40))
def budget(request: HttpRequest) -> HttpResponseBase:
    tenant, form = tenant_of(request), BudgetForm(request)
    if form.is_valid():
        return form.commit()
    context = {"form": form, "meters": meters(tenant), "tenant": tenant}
    return render_page(request, "admin/relay/budget.html", "Budget", **context)


@site_page("usage", "Usage", menu=Menu("Activity", "monitoring", 40))
def usage(request: HttpRequest) -> HttpResponseBase:
    period = name if (name := request.GET.get("period", "")) in periods() else "this-month"
    start, end = periods()[period]
    rows = visible(request, Usage.objects.filter(day__gte=start.date()))
    rows = rows.filter(day__lt=end.date()) if end else rows
    if "csv" in request.GET:
        return _export(rows)
    tables = {title: _totals(rows, field) for title, field in GROUPS.items()}
    offered = {name: name.replace("-", " ") for name in periods()}
    return render_page(
        request, "admin/relay/usage.html", "Usage", tables=tables, periods=offered, period=period
    )


def _totals(rows: QuerySet[Usage], field: str) -> list[dict[str, Any]]:
    sums = rows.values_list(field).annotate(Sum("tokens_in"), Sum("tokens_out"), total=Sum("cost"))
    found = list(sums.order_by("-day" if field == "day" else "-total")[:100])
    most = max((row[-1] for row in found), default=0) or 1
    return [
        {
            "name": name,
            "in": read,
            "out": written,
            "cost": cost(total),
            "share": 100 * total // most,
        }
        for name, read, written, total in found
    ]


def _export(rows: QuerySet[Usage]) -> HttpResponseBase:
    names = ("day", "tenant__slug", "app__name", "skill", "model", *TOKENS, "cost_usd")
    lines = rows.annotate(cost_usd=IN_DOLLARS).values_list(*names)
    days = list(rows.values_list("day", flat=True).distinct().order_by("day"))
    return csv_response("usage", names, (lines.filter(day=day) for day in days))
