"""The home page: how things stand, what is waiting, and what a new tenant should do first."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse

from runs_app import service
from runs_app.admin import trends
from runs_app.admin.calls import approvals_for
from runs_app.admin.spending import Meter, meters
from runs_app.admin.words import duration
from runs_app.models import Approval, Run, Usage
from sessions_app.models import ApiKey, App, Invitation, Session, Tenant
from sessions_app.pages.access import access_of
from sessions_app.pages.logs import periods
from sessions_app.pages.rendering import dollars, origin_of, render_page, url_of
from sessions_app.pages.scoping import visible
from skills_app.models import Agent, Skill, Tool

DAYS = 14
LISTED = 6


def home(request: HttpRequest) -> HttpResponse:
    access, runs = access_of(request), visible(request, Run.objects.all())
    tenant, has_runs = access.tenant, runs.exists()
    budgets = [each for each in meters(tenant)[:2] if each.limit is not None] if tenant else []
    pending = approvals_for(request, visible(request, Approval.objects.filter(status="pending")))
    return render_page(
        request,
        "admin/relay/home.html",
        "Home",
        steps=_first_steps(tenant) if tenant and access.may_write else [],
        has_tenants=bool(tenant) or Tenant.objects.exists(),
        origin=origin_of(request),
        meters=budgets,
        pending_count=pending.count(),
        pending=[(each, url_of(each)) for each in pending.only("name", "created_at")[:LISTED]],
        agents=_agents(tenant) if tenant else [],
        **(_figures(request, runs, budgets) if has_runs else {}),
    )


def _figures(request: HttpRequest, runs: Any, budgets: list[Meter]) -> dict[str, Any]:
    today, first = periods()["today"][0], periods()["this-month"][0]
    days, month = _days(today - timedelta(DAYS - 1), DAYS), _days(first, 31)
    month = [day for day in month if day.month == first.month]
    spend = trends.spent_so_far(visible(request, Usage.objects.all()), month[: today.day])
    started, failed = trends.counts(runs, days), trends.counts(runs.filter(status="failed"), days)
    took = trends.latencies(runs, days)
    typical = trends.percentile([each for day in took for each in day], 0.5)
    return {
        "spent": dollars(spend[-1]),
        "run_count": sum(started),
        "failed_count": sum(failed),
        "failed_percent": 100 * sum(failed) / (sum(started) or 1),
        "latency": "none" if typical is None else duration(timedelta(seconds=typical)),
        "charts": {
            "days": [f"{day:%b} {day.day}" for day in days],
            "month": [f"{day:%b} {day.day}" for day in month],
            "spend": spend,
            "budget": float(budgets[0].limit or 0) if budgets else None,
            "runs": started,
            "failed": failed,
            "median": [trends.percentile(day, 0.5) for day in took],
            "slow": [trends.percentile(day, 0.95) for day in took],
        },
    }


def _days(first: datetime, count: int) -> list[datetime]:
    return [first + timedelta(at) for at in range(count)]


def _agents(tenant: Tenant) -> list[tuple[Agent, bool]]:
    """Those that are away come first."""
    online = service.online_agents(tenant.pk)
    connected = tenant.agents.filter(kind=Agent.Kind.CONNECTED).order_by("agent_id")
    return sorted(((each, each.agent_id in online) for each in connected), key=lambda pair: pair[1])


def _first_steps(tenant: Tenant) -> list[tuple[str, str, str, bool]]:
    """What to do, why, where, and whether it is done. None once an app has sent a message."""
    if (
        tenant.apps.exclude(name=App.PLAYGROUND)
        .filter(Exists(Session.objects.filter(app=OuterRef("pk"))))
        .exists()
    ):
        return []
    skill = tenant.skills.first()
    return [
        ("Write a skill", "Say what your agent is for.", url_of(Skill, "add"), bool(skill)),
        (
            "Add a tool",
            "Let it call your API, with approval where that matters.",
            url_of(Tool, "add"),
            tenant.tools.exists() or tenant.connectors.exists(),
        ),
        (
            "Try it in the playground",
            "Chat with the skill, and watch its calls.",
            url_of(skill, "playground") if skill else url_of(Skill),
            tenant.runs.filter(kind="turn").exists(),
        ),
        (
            "Invite a reviewer",
            "Someone to approve the calls that wait.",
            url_of(Invitation, "add"),
            tenant.members.count() > 1,
        ),
        (
            "Issue a key",
            "Then send a message from your app.",
            url_of(ApiKey, "add"),
            tenant.apikeys.filter(revoked_at=None).exists(),
        ),
    ]
