"""Tokens and cost by skill, model, app and day."""

from typing import NamedTuple

from django.db.models import QuerySet, Sum
from django.http import HttpRequest, HttpResponseBase

from relay_site.admin.base.export import csv_response
from relay_site.admin.base.filters import period_labels, periods
from relay_site.admin.base.formatting import IN_DOLLARS, cost, tokens_in
from relay_site.admin.base.registry import Menu, site_page
from relay_site.admin.base.rendering import render_page
from relay_site.admin.base.scoping import visible
from runs_app.models import Usage

GROUPS = {"skill": "skill", "model": "model", "app": "app__name", "day": "day"}
TOKENS = Usage.COUNTS[:-1]
SUMS = (*TOKENS, *Usage.REPORTED)


class Total(NamedTuple):
    name: object
    tokens_in: int
    cached: int  # How many of `tokens_in` were read from the provider's cache.
    tokens_out: int
    cost: str
    percent: int  # of the highest cost in the table
    reported: str  # The part of the cost that connected agents reported, if they reported any use.
    unpriced_tokens: int


@site_page("usage", "Usage", menu=Menu("Activity", "monitoring", 40))
def usage(request: HttpRequest) -> HttpResponseBase:
    period = name if (name := request.GET.get("period", "")) in periods() else "this-month"
    start, end = periods()[period]
    rows = visible(request, Usage.objects.filter(day__gte=start.date()))
    rows = rows.filter(day__lt=end.date()) if end else rows
    if "csv" in request.GET:
        return _export(rows)
    tables = {title: _totals(rows, field) for title, field in GROUPS.items()}
    context = {"tables": tables, "periods": period_labels(), "period": period}
    return render_page(request, "admin/activity/usage.html", "Usage", **context)


def _totals(rows: QuerySet[Usage], field: str) -> list[Total]:
    sums = rows.values_list(field).annotate(*(Sum(name) for name in SUMS), total=Sum("cost"))
    found = list(sums.order_by("-day" if field == "day" else "-total")[:100])
    most = max((row[-1] for row in found), default=0) or 1
    return [
        Total(
            name,
            tokens_in(used),
            used["cache_read_tokens"],
            used["tokens_out"],
            cost(total),
            100 * total // most,
            cost(used["reported_cost"]) if used["reported_tokens"] else "",
            used["unpriced_tokens"],
        )
        for name, *counts, total in found
        for used in [dict(zip(SUMS, counts, strict=True))]
    ]


def _export(rows: QuerySet[Usage]) -> HttpResponseBase:
    names = ("day", "tenant__slug", "app__name", "skill", "model", *TOKENS, "cost_usd")
    lines = rows.annotate(cost_usd=IN_DOLLARS).values_list(*names)
    days = list(rows.values_list("day", flat=True).distinct().order_by("day"))
    return csv_response("usage", names, (lines.filter(day=day) for day in days))
