"""The pages of eval suites, and the one that estimates and starts a result."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from relay_site.admin.base.access import access_of
from relay_site.admin.base.formatting import cost
from relay_site.admin.base.forms import LinesField, TenantForm, Themed
from relay_site.admin.base.model_admin import TenantAdmin
from relay_site.admin.base.registry import Menu, row_page
from relay_site.admin.base.rendering import render_page, url_of
from relay_site.admin.pages.evals.results import verdict_badge
from runs_app.evals import results
from runs_app.evals.cases import MAX_REPEATS
from runs_app.models import EvalSuite
from sessions_app.auth.callers import Caller
from sessions_app.errors import RelayError
from sessions_app.models import App, Scope

SKILLS_HELP = "One on each line. Write name@3 for version 3."


class EvalSuiteForm(TenantForm):
    skills = LinesField(required=False, help_text=f"{SKILLS_HELP} With none, the default skills.")
    description = forms.CharField(required=False, widget=forms.Textarea({"rows": 2}))


@admin.register(EvalSuite)
class EvalSuiteAdmin(TenantAdmin):
    menu = Menu("Build", "rule", 80)
    intro = "A suite replays conversations on a skill, with recorded tool results, and checks them."
    form = EvalSuiteForm
    fields = ("name", "description", "skills", "model", "judge_model", "repeats")
    list_display = ("name", "description", "case_count", "last_result")
    search_fields = ("name",)
    ordering = ("name",)
    fixed_fields = ("name",)

    @admin.display(description="cases")
    def case_count(self, suite: EvalSuite) -> int:
        return len(suite.cases) + suite.recorded.count()

    def last_result(self, suite: EvalSuite) -> str:
        last = (
            results.results_of(suite.tenant_id).filter(suite_name=suite.name).order_by("pk").last()
        )
        return verdict_badge(last) if last else ""

    def response_add(self, request: HttpRequest, obj: Any, *args: Any) -> HttpResponse:
        return redirect(url_of(obj, "cases"))


class RunForm(Themed, forms.Form):
    skills = LinesField(required=False, help_text=f"{SKILLS_HELP} Empty: the suite's own.")
    model = forms.CharField(required=False, help_text="Empty: the suite's own.")
    repeats = forms.IntegerField(required=False, min_value=1, max_value=MAX_REPEATS)


@row_page(EvalSuite, "run", "Run", writes=True)
def run_suite(request: HttpRequest, suite: EvalSuite) -> HttpResponse:
    """A result starts only with the choices whose estimate the page has shown."""
    form = RunForm(request.POST if request.method == "POST" else {"repeats": suite.repeats})
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        try:
            options = results.Options(**form.cleaned_data)
            prepared = results.prepare(_caller(request, suite), suite, options)
            if request.POST.get("start") == prepared.result.request_digest:
                return redirect(url_of(results.start(prepared)))
        except RelayError as error:
            form.add_error(None, error.message)
        else:
            context |= {"result": prepared.result, "estimate": cost(prepared.result.estimate)}
    return render_page(request, "admin/evals/run.html", "Run", suite, **context)


def _caller(request: HttpRequest, suite: EvalSuite) -> Caller:
    """The playground's app pays. Only opening the page must not create it."""
    app = App(tenant=suite.tenant, name=App.PLAYGROUND)
    if request.method == "POST":
        app, _ = App.objects.get_or_create(tenant=suite.tenant, name=App.PLAYGROUND)
    return Caller(suite.tenant, app, None, frozenset({Scope.MANAGE}), access_of(request).actor)
