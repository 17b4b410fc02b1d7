"""Runs: a list to search, and a timeline of each."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import QuerySet
from django.db.models.functions import Left
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html
from django.utils.text import Truncator

from relay_site.admin.base.export import exportable
from relay_site.admin.base.filters import PeriodFilter, value_filter
from relay_site.admin.base.formatting import IN_DOLLARS, cost, duration, pretty
from relay_site.admin.base.logs import LogAdmin
from relay_site.admin.base.registry import Menu, row_page
from relay_site.admin.base.rendering import badge, form_page, render_page, url_of
from relay_site.admin.base.scoping import visible
from relay_site.admin.pages.activity.calls import shown_calls
from relay_site.admin.pages.activity.sources import sources_of
from relay_site.admin.pages.activity.timeline import timeline
from runs_app import service
from runs_app.models import Feedback, Run
from runs_app.models.runs import load_plan
from sessions_app.parts import files_in
from skills_app.models import Agent, Skill

OPENING_CHARACTERS = 60


def _names(model: Any, field: str) -> Any:
    return lambda request: visible(request, model.objects.values_list(field, flat=True))[:200]


class RatingFilter(admin.SimpleListFilter):
    title, parameter_name = "feedback", "rating"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[Any, Any]]:
        return Feedback.Rating.choices

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if (rating := self.value()) is None:
            return queryset
        if rating not in map(str, Feedback.Rating.values):
            raise IncorrectLookupParameters
        given = visible(request, Feedback.objects.filter(rating=int(rating)))
        return queryset.filter(pk__in=given.values("run"))


@admin.register(Run)
class RunAdmin(LogAdmin):
    menu = Menu("Activity", "timeline", 10)
    intro = "A run is everything that Relay did to answer one message."
    id_prefix = "run"
    list_display = (
        "time",
        "state",
        "prompt_preview",
        "skill",
        "app",
        "user",
        "took",
        "spent",
        "rating",
    )
    list_select_related = ("app", "feedback")
    list_filter = (
        PeriodFilter,
        "status",
        RatingFilter,
        value_filter("skill", offered=_names(Skill, "name")),
        value_filter("agent", offered=_names(Agent, "agent_id")),
        "app",
        value_filter("user_id", "user"),
        value_filter("session_id", "session"),
    )
    search_fields = ("prompt", "text", "user_id", "session__name")
    search_help_text = "Words, a user, a session or a run's id"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        runs = super().get_queryset(request).defer("text", *Run.REQUEST)
        return runs.annotate(opening=Left("prompt", OPENING_CHARACTERS + 1))

    @admin.display(description="prompt")
    def prompt_preview(self, run: Any) -> str:
        return "(erased)" if run.is_erased else Truncator(run.opening).chars(OPENING_CHARACTERS)

    def user(self, run: Run) -> str:
        return Truncator(run.user_id).chars(24)

    @admin.display(description="feedback")
    def rating(self, run: Run) -> str:
        if not (feedback := getattr(run, "feedback", None)):
            return ""
        return badge(feedback.get_rating_display(), "good" if feedback.rating > 0 else "bad")

    def state(self, row: Any) -> str:
        state = super().state(row)
        return format_html("{} {}", state, badge("replaced")) if row.replaced_by else state

    def took(self, run: Run) -> str:
        return duration(run.finished_at - run.created_at) if run.finished_at else ""

    @admin.display(description="cost")
    def spent(self, run: Run) -> str:
        return cost(run.cost)

    def show(self, request: HttpRequest, row: Any) -> HttpResponse:
        prompts = row.session.messages.filter(run_id=row.pk, kind="prompt")
        context = prompts.values_list("context", flat=True).last() or ""  # Seeded ones come first.
        calls = shown_calls(request, row.with_children)
        return render_page(
            request,
            "admin/activity/run.html",
            "Run",
            row,
            state=self.state(row),
            took=self.took(row),
            rating=self.rating(row),
            replaces=row.replaces and url_of(Run(pk=row.replaces)),
            replaced_by=row.replaced_by and url_of(Run(pk=row.replaced_by)),
            cost=self.spent(row),
            prompt=pretty(row.prompt),
            files=files_in(row.prompt_parts or []),
            tool_files=[file for each in calls for file in each.files],
            address=url_of(row, "file"),
            answer=pretty(row.text),
            skills=_versions(row),
            started_by=f"key {row.key}" if row.key else tried_by(row),
            session_url=url_of(row.session),
            sources=sources_of(row, [each.call for each in calls if not each.is_hidden]),
            spans=timeline(row, calls, pretty(context)),
        )


def tried_by(run: Run) -> str:
    """The admin who started a playground run. Its session's name begins with that admin."""
    return (run.session.name or "").partition("/")[0] if run.app.is_playground else ""


def _versions(run: Run) -> list[tuple[str, int, str]]:
    """The run's skills, each with its version and, unless it has been deleted, a link to that."""
    used = load_plan(run.plan_id).skills if run.plan_id else {}
    skills = run.tenant.skills.filter(name__in=used, created_at__lte=run.created_at)
    links = {each.name: f"{url_of(each, 'versions')}?number={used[each.name]}" for each in skills}
    return [(name, number, links.get(name, "")) for name, number in used.items()]


@row_page(Run, "cancel", "Cancel", writes=True, when=lambda run: not run.is_final)
def cancel(request: HttpRequest, run: Run) -> HttpResponse:
    if request.method != "POST":
        text = "A call that has begun is allowed to finish. Calls that wait will never run."
        return form_page(
            request, "Cancel this run?", run, button="Cancel the run", text=text, danger=True
        )
    service.cancel(run.tenant_id, run.pk)
    return redirect(url_of(run))


exportable(
    Run,
    *("id", "created_at", "finished_at", "tenant__slug", "app__name", "key__name", "session__name"),
    *("user_id", "agent", "skill", "model", "status", "finish_reason", "error", "prompt", "text"),
    *("tokens_in", "tokens_out", "cache_read_tokens", "cache_write_tokens"),
    *("feedback__rating", "feedback__comment", "replaced_by"),
    cost_usd=IN_DOLLARS,
)
