"""The editor's page, and the preview that its script asks for as the admin types."""

from collections.abc import Iterator
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from relay_site.admin.base.access import access_of
from relay_site.admin.base.forms import locked_for_post
from relay_site.admin.base.registry import row_page
from relay_site.admin.base.rendering import render_page, url_of
from relay_site.admin.pages.build.connectors import named_tool
from relay_site.admin.pages.build.policies.forms import PolicyEditorForm
from relay_site.admin.pages.build.policies.sample import NO_SAMPLE, Outcome, SampleForm
from relay_site.admin.pages.build.policies.sentences import sentences_of
from runs_app.models.backtests import MAX_CALLS
from sessions_app.auth.roles import who_may_decide
from sessions_app.lib.jsontext import Json
from skills_app.configuration import policies
from skills_app.configuration import service as configuration
from skills_app.models import Connector, ReviewerGroup, Tool
from skills_app.models.tools import ToolSource
from skills_app.tools.policy_check.expressions import written
from skills_app.tools.policy_check.policies import input_type

MAX_SUGGESTIONS = 200
BACKTEST_SIZES = (1000, 10_000, MAX_CALLS)


@row_page(Tool, "policy", "Policy")
@row_page(Connector, "policy", "Policy")
def edit(request: HttpRequest, owner: Tool | Connector) -> HttpResponse:
    with locked_for_post(request, owner.tenant):
        data = request.POST if request.method == "POST" else None
        form = PolicyEditorForm.of(edited_row(request, owner), data)
        if is_valid := form.is_valid():
            configuration.save(form.instance, actor=access_of(request).actor)
    if not is_valid:
        return _page(request, owner, form, "admin/build/policy/page.html")
    messages.success(request, f"The policy of {form.instance} was saved.")
    return redirect(request.get_full_path())


@row_page(Tool, "preview")
@row_page(Connector, "preview")
def preview(request: HttpRequest, owner: Tool | Connector) -> HttpResponse:
    """The editor for the posted policy and sample. Nothing is saved."""
    if request.method != "POST":
        return redirect(url_of(owner, "policy"))
    form = PolicyEditorForm.of(edited_row(request, owner), request.POST)
    return _page(request, owner, form, "admin/build/policy/editor.html", is_preview=True)


def edited_row(request: HttpRequest, owner: Tool | Connector) -> ToolSource:
    if isinstance(owner, Connector) and "name" in request.GET:
        return named_tool(request, owner)
    owner.refresh_from_db()  # It was read before the tenant was locked.
    return owner


def _page(
    request: HttpRequest,
    owner: Any,
    form: PolicyEditorForm,
    template: str,
    is_preview: bool = False,
) -> HttpResponse:
    row, is_correct = form.instance, not form.errors
    if "approval_rule" in form.errors:
        row.approval_rule = ""
    sample, outcome = None, None
    if form.specs:
        sample = SampleForm(request.POST, form.specs, row.tenant_id)
        outcome = Outcome("Correct the policy first", "", "A marked row or field has a problem.")
    if sample and is_correct:
        outcome = sample.outcome() if is_preview else NO_SAMPLE
    sections = form.sections()
    return render_page(
        request,
        template,
        f"Policy of {row}",
        owner,
        edited=row,
        is_discovered=row is not owner,
        form=form,
        sections=sections,
        sentences=list(sentences_of(row.policy, {spec.effects for spec in form.specs})),
        warnings=list(_warnings(form)),
        sample=sample,
        outcome=outcome,
        preview=f"{url_of(owner, 'preview')}?{request.GET.urlencode()}",
        backtest=f"{url_of(owner, 'backtest')}?{request.GET.urlencode()}",
        backtest_sizes=BACKTEST_SIZES,
        groups=url_of(ReviewerGroup),
        **_suggestions(form),
    )


def _warnings(form: PolicyEditorForm) -> Iterator[str]:
    """What would keep the policy from working as its author expects, though it can be saved."""
    row, tenant = form.instance, form.tenant
    policy, able = row.policy, who_may_decide(tenant)
    groups = form.catalog.reviewer_groups
    for group, needed in sorted({(e.group, e.approvals) for e in (*policy.rules, *policy.limits)}):
        if group in groups and (count := len(able.intersection(groups[group]))) < needed:
            yield f"Calls would wait in vain: {group} has {count} of the {needed} reviewers needed."
    if getattr(row, "needs_review", False):
        yield "This tool is new or changed, so every call needs approval until its page is saved."
    if not form.is_bound:
        for each in policies.problems_in(row):
            if each.entry is None:
                yield each.message


def _suggestions(form: PolicyEditorForm) -> Json:
    """What the browser completes names from, and the parameters of each tool for a lookup."""
    paths = list(input_type(form.specs).paths())[:MAX_SUGGESTIONS]
    facts = [f"facts.{name}." for name in form.instance.lookups]
    others = ("user.id", "claims.", "session.tools", "now")
    return {
        "parameters": [written(path) for path in paths],
        "values": [*(written(path, "input") for path in paths), *facts, *others],
        "readers": {
            name: {
                "names": list(spec.unbound.input_schema.get("properties", ())),
                "required": spec.unbound.input_schema.get("required", []),
            }
            for name, spec in form.readers.items()
        },
    }
