"""The pages that list and edit a suite's cases, and that turn runs into cases."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import urlencode

from relay_site.admin.base.access import access_of, tenant_of
from relay_site.admin.base.forms import locked_for_post
from relay_site.admin.base.registry import row_page, site_page
from relay_site.admin.base.rendering import form_page, render_page, url_of
from relay_site.admin.pages.evals.case_form import CaseForm
from runs_app.evals import cases, recorded
from runs_app.evals.checks import sentence_for
from runs_app.models import EvalSuite, RecordedCase, Run, ToolCall
from sessions_app.errors import RelayError
from sessions_app.lib.jsontext import Json
from skills_app.configuration import service as configuration

RESERVED = "Its session has calls that are reserved for other reviewers."

_REASONS = {"thumbs_down": "Thumbs down", "rejected": "Rejected", "edited": "Edited"}


def _address(suite: EvalSuite, name: str) -> str:
    return f"{url_of(suite, 'case')}?{urlencode({'name': name})}"


@row_page(EvalSuite, "cases", "Cases")
def case_list(request: HttpRequest, suite: EvalSuite) -> HttpResponse:
    hidden = recorded.hidden_from(access_of(request).user.pk, suite.tenant_id)
    found = [(each, "", False) for each in suite.cases]
    found += [(e.content, e.run_id, e.pk in hidden) for e in suite.recorded.order_by("pk")]
    rows = [
        {
            "case": (case := cases.read(content)),
            "checks": [RESERVED] if is_hidden else list(map(sentence_for, case.checks)),
            "link": _address(suite, case.name),
            "run": run_id and url_of(Run(pk=run_id)),
        }
        for content, run_id, is_hidden in found
    ]
    add = url_of(suite, "case")
    return render_page(request, "admin/evals/cases.html", "Cases", suite, rows=rows, add=add)


@row_page(EvalSuite, "case")
def edit_case(request: HttpRequest, suite: EvalSuite) -> HttpResponse:
    name, data = request.GET.get("name", ""), request.POST or None
    with locked_for_post(request, suite.tenant):
        suite.refresh_from_db()
        row = suite.recorded.filter(name=name).first()
        if row and row.pk in recorded.hidden_from(access_of(request).user.pk, suite.tenant_id):
            messages.error(request, RESERVED)
            return redirect(url_of(suite, "cases"))
        written = (each for each in suite.cases if each["name"] == name)
        stored: Json = row.content if row else next(written, {})
        if name and not stored:
            raise Http404
        form = CaseForm(data, stored)
        if (is_deleting := "_delete" in request.POST) or form.is_valid():
            try:
                _save(request, suite, row, stored, None if is_deleting else form.content)
            except ValidationError as error:
                form.add_error(None, error.messages)
            else:
                messages.success(request, f"The case was {'deleted' if is_deleting else 'saved'}.")
                return redirect(url_of(suite, "cases"))
    run = row and url_of(Run(pk=row.run_id))
    context = {"form": form, "name": name, "run": run}
    return render_page(request, "admin/evals/case.html", name or "New case", suite, **context)


def _save(
    request: HttpRequest, suite: EvalSuite, row: RecordedCase | None, old: Json, new: Json | None
) -> None:
    """With no new content, the case is deleted."""
    if row:
        return recorded.change(row, new) if new else recorded.remove(row)
    written = [new if each is old else each for each in suite.cases] if old else [*suite.cases, new]
    values = {"cases": list(filter(None, written))}
    configuration.update(suite, values, actor=access_of(request).actor)
    return None


@site_page("eval-suggestions", "Make cases from runs", writes=True, button_on=EvalSuite)
def suggestions(request: HttpRequest) -> HttpResponse:
    rows = [
        (run, [_REASONS[each] for each in why], url_of(run), url_of(run, "case"))
        for run, why in recorded.suggestions(tenant_of(request))
    ]
    suite = request.GET.get("suite", "")
    title = "Make cases from runs"
    return render_page(request, "admin/evals/suggestions.html", title, rows=rows, suite=suite)


@row_page(Run, "case", writes=True)
def make_case(request: HttpRequest, run: Any) -> HttpResponse:
    if request.method != "POST":
        return form_page(request, "Turn this run into an eval case?", run, button="Make a case")
    access = access_of(request)
    if ToolCall.objects.filter(session=run.session_id).hidden_from(access.user.pk).exists():
        messages.error(request, RESERVED)
        return redirect(url_of(run))
    try:
        row = recorded.add(run.tenant, run.pk, request.POST.get("suite", ""), actor=access.actor)
    except RelayError as error:
        messages.error(request, error.message.removeprefix("run_id: "))
        return redirect(url_of(run))
    messages.success(request, f"The run is a case of the suite {row.suite}. These are its checks.")
    return redirect(_address(row.suite, row.name))
