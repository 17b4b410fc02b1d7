"""Trying the policy in the editor on the stored calls, before it is saved."""

from datetime import datetime

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from relay_site.admin.base.registry import row_page
from relay_site.admin.base.rendering import url_of
from relay_site.admin.pages.build.policies.forms import PolicyEditorForm
from relay_site.admin.pages.build.policies.views import BACKTEST_SIZES, edited_row
from relay_site.http.errors import error_response
from relay_site.http.handoff import later
from runs_app import service
from runs_app.models import Run
from sessions_app.errors import RelayError
from sessions_app.lib.jsontext import Json
from skills_app.models import Connector, Tool


@row_page(Tool, "backtest", writes=True)
@row_page(Connector, "backtest", writes=True)
def backtest(request: HttpRequest, owner: Tool | Connector) -> HttpResponse:
    """A POST starts one, and answers with the address at which a GET shows how far it is."""
    if request.method != "POST":
        return _progress(request, owner)
    form = PolicyEditorForm.of(edited_row(request, owner), request.POST)
    if not form.is_valid():
        problem = " ".join(map(str, form.non_field_errors())) or "Correct the policy first."
        return error_response(RelayError("invalid_body", problem), request.scope["request_id"])  # type: ignore[attr-defined]
    sizes = {str(each): each for each in BACKTEST_SIZES}
    specs, last = form.specs, sizes.get(request.POST.get("last", ""), BACKTEST_SIZES[0])
    address = url_of(owner, "backtest")

    async def work() -> Json:
        started = await service.backtest(owner.tenant_id, specs, last, wait=False)
        return {"url": f"{address}?id={started.pk}"}

    return later(work)


def _progress(request: HttpRequest, owner: Tool | Connector) -> HttpResponse:
    found = owner.tenant.backtests.filter(pk=request.GET.get("id", "").replace("\0", "")).first()
    result = (found and found.result) or {}
    for group in (*result.get("differences", ()), *result.get("not_judged", ())):
        for call in group["calls"]:
            call |= {
                "url": url_of(Run(pk=call["run_id"])),
                "at": datetime.fromisoformat(call["at"]),
            }
    return render(request, "admin/build/policy/backtest.html", {"backtest": found, **result})
