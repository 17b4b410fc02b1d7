"""Approvals: the record of every decision, and a place to make one."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.text import Truncator

from runs_app import service
from runs_app.admin.calls import ShownCall, approvals_for
from runs_app.admin.words import state_badge
from runs_app.models import Approval
from sessions_app import jsontext
from sessions_app.errors import RelayError
from sessions_app.pages.access import access_of
from sessions_app.pages.export import exportable
from sessions_app.pages.forms import JsonTextField, Themed
from sessions_app.pages.logs import LogAdmin, PeriodFilter
from sessions_app.pages.registry import Menu
from sessions_app.pages.rendering import pretty, render_page, url_of


class DecisionForm(Themed, forms.Form):
    input = JsonTextField(help_text="The call runs with exactly this, if approved.")
    comment = forms.CharField(required=False, max_length=2000, help_text="The model is told.")

    def clean_input(self) -> Any:
        if not isinstance(self.cleaned_data["input"], dict):
            raise forms.ValidationError("The input must be a JSON object.")
        return self.cleaned_data["input"]


@admin.register(Approval)
class ApprovalAdmin(LogAdmin):
    menu = Menu("Activity", "gavel", 30)
    intro = "Calls that needed a person's approval, and what was decided."
    id_prefix = "tc"
    list_display = ("time", "state", "name", "asked", "decided_by")
    list_filter = (PeriodFilter, "status")
    search_fields = ("name", "decided_by", "comment")
    search_help_text = "Tool, reviewer or comment"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return approvals_for(request, super().get_queryset(request))

    @admin.display(description="status")
    def state(self, approval: Approval) -> str:
        return state_badge(approval.status)

    @admin.display(description="input")
    def asked(self, approval: Approval) -> str:
        return Truncator(jsontext.dumps(approval.input)[:100]).chars(70)

    def show(self, request: HttpRequest, row: Any) -> HttpResponse:
        form = DecisionForm(request.POST or None, initial={"input": row.input})
        if request.method == "POST" and _decide(request, row, form):
            return redirect(url_of(row))
        return render_page(
            request,
            "admin/relay/approval.html",
            "Approval",
            row,
            form=form,
            shown=ShownCall(row.call, is_hidden=False),
            state=self.state(row),
            prompt=pretty(row.run.prompt),
            run_url=url_of(row.run),
            session_url=url_of(row.run.session),
        )


def _decide(request: HttpRequest, approval: Approval, form: DecisionForm) -> bool:
    """Returns False if the form has a mistake to show."""
    access, approve = access_of(request), request.POST.get("decision") == "approve"
    if not approve:
        del form.fields["input"]
    if not form.is_valid():
        return False
    decision = service.Decision(
        approve, access.actor, access.user.pk, approval.pk, **form.cleaned_data
    )
    try:
        service.decide(approval.tenant, approval.run_id, decision)
    except RelayError as error:
        if problems := (error.details or {}).get("input"):
            form.add_error("input", problems)
            return False
        messages.error(request, error.message)
    return True


exportable(
    Approval,
    *("call_id", "run_id", "tenant__slug", "created_at", "name", "input", "reason", "status"),
    *("approved_input", "decided_by", "decided_at", "comment"),
)
