"""The pages of eval results: their lists, and one result beside another."""

from typing import Any

from django.contrib import admin, messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from relay_site.admin.base.access import access_of
from relay_site.admin.base.diffs import diff
from relay_site.admin.base.formatting import cost, dollars
from relay_site.admin.base.logs import LogAdmin
from relay_site.admin.base.registry import Menu, row_page
from relay_site.admin.base.rendering import badge, form_page, render_page, state_badge, url_of
from relay_site.admin.pages.evals.cases import RESERVED
from runs_app.evals import recorded, results
from runs_app.evals.reports import report_on
from runs_app.models import EvalResult, EvalSuite
from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json

MAX_DETAILED = 100


def verdict_badge(result: EvalResult) -> str:
    if result.status != "done":
        return state_badge(result.status)
    if result.is_ok:
        return badge("ok", "good")
    return badge("errors" if result.errors else "not ok", "bad")


def tried(result: EvalResult) -> str:
    file = ", from an unapplied file" if result.has_file else ""
    return f"{', '.join(result.skill_names) or 'No skill'} on {result.model}{file}"


@admin.register(EvalResult)
class EvalResultAdmin(LogAdmin):
    menu = Menu("Activity", "fact_check", 80)
    intro = "A result is one playing of an eval suite. Open one to compare it with another."
    id_prefix = "eval"
    list_display = ("time", "suite_name", "verdict", "tried", "passed", "spent")
    search_fields = ("suite_name", "model")

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).defer("setup")

    def verdict(self, result: EvalResult) -> str:
        return verdict_badge(result)

    def tried(self, result: EvalResult) -> str:
        return tried(result)

    def passed(self, result: EvalResult) -> str:
        return f"{result.passes:,} of {result.total:,}"

    @admin.display(description="cost")
    def spent(self, result: EvalResult) -> str:
        return cost(result.cost)

    def show(self, request: HttpRequest, row: Any) -> HttpResponse:
        own = results.results_of(row.tenant_id).filter(suite_name=row.suite_name)
        others = list(own.exclude(pk=row.pk).exclude(status="running").order_by("-pk"))
        against = request.GET.get("against", row.baseline_id)
        other = next((each for each in others if each.pk == against), None)
        context = {
            "state": verdict_badge(row),
            "tried": tried(row),
            "spent": cost(row.cost),
            "estimate": cost(row.estimate),
            "others": [(each, tried(each)) for each in others],
            "other": other,
            "is_baseline": row == results.baseline_of(row.tenant_id, row.suite_name),
            "suite_url": row.suite_id and url_of(EvalSuite(pk=row.suite_id), "results"),
            "links": {name: url_of(row, name) for name in ("cancel", "accept", "trials")},
        }
        if row.status != "running":
            hidden = recorded.hidden_from(access_of(request).user.pk, row.tenant_id)
            context |= _comparison(row, other, hidden)
        return render_page(request, "admin/evals/result.html", row.suite_name, row, **context)


def _comparison(result: EvalResult, other: EvalResult | None, hidden: set[int]) -> Json:
    report = report_on(result, other, hidden)
    sides = [(other, report["before"])] * bool(other) + [(result, report["after"])]
    figures = [_figures(*each) for each in sides]
    cases = sorted(report["cases"], key=lambda each: not each["is_regression"])
    notable = [e for e in cases if any(s and s["example"] for s in (e["before"], e["after"]))]
    for case in notable[:MAX_DETAILED]:
        before, after = (_comparable(case[side]) for side in ("before", "after"))
        case["diff"] = before and after and diff({n: (before[n], after[n]) for n in after})
        case["sides"] = [("Before", case["before"])] * bool(other) + [
            ("This result", case["after"])
        ]
    return {
        "report": report,
        "figures": [(label, [each[label] for each in figures]) for label in figures[0]],
        "notable": notable[:MAX_DETAILED],
        "rest": [each for each in cases if "sides" not in each],
    }


def _figures(result: Any, figures: Json) -> Json:
    is_empty = not figures["trials"]
    return {
        "Tried": tried(result),
        "Pass rate": "" if is_empty else f"{figures['pass_rate']:.1%} of {figures['trials']:,}",
        "Cost of a trial": "" if is_empty else dollars(round(figures["cost_usd_per_trial"], 6)),
        "Median latency": "" if is_empty else f"{figures['median_ms']:,} ms",
    }


def _comparable(side: Json | None) -> Json | None:
    if not (trial := side and side["example"]):
        return None
    calls = [
        f"{each['tool']} {jsontext.dumps(each['input'])} ({', '.join(each['verdicts'])})"
        for each in trial["calls"]
    ]
    return {"calls": calls, "answer": trial["text"]}


@row_page(EvalResult, "trials")
def trials(request: HttpRequest, result: EvalResult) -> HttpResponse:
    if not (case := result.cases.filter(name=request.GET.get("name", "")).first()):
        raise Http404
    if case.recorded_id in recorded.hidden_from(access_of(request).user.pk, result.tenant_id):
        messages.error(request, RESERVED)
        return redirect(url_of(result))
    return render_page(request, "admin/evals/trials.html", case.name, result, case=case)


@row_page(EvalResult, "cancel", writes=True)
def cancel(request: HttpRequest, result: EvalResult) -> HttpResponse:
    if request.method != "POST":
        return form_page(request, "Cancel this result?", result, button="Cancel it", danger=True)
    results.end(result, "cancelled")
    return redirect(url_of(result))


@row_page(EvalResult, "accept", writes=True)
def accept(request: HttpRequest, result: EvalResult) -> HttpResponse:
    if request.method != "POST":
        return form_page(request, "Make this the baseline?", result, button="Make it the baseline")
    try:
        results.accept(result)
    except RelayError as error:
        messages.error(request, error.message.removeprefix("id: "))
    return redirect(url_of(result))


@row_page(EvalSuite, "results", "Results")
def results_of_suite(request: HttpRequest, suite: EvalSuite) -> HttpResponse:
    own = results.results_of(suite.tenant_id).filter(suite_name=suite.name).order_by("-pk")
    rows = [(e, url_of(e), verdict_badge(e), tried(e), cost(e.cost)) for e in own]
    baseline = results.baseline_of(suite.tenant_id, suite.name)
    context = {"rows": rows, "baseline": baseline}
    return render_page(request, "admin/evals/results.html", "Results", suite, **context)
