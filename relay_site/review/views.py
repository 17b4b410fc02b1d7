"""The views of the review pages. A GET request never decides a call."""

import functools
from collections.abc import Callable
from typing import Any

from django.contrib.auth.decorators import login_required
from django.db.models import Prefetch, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from relay_site.http.downloads import download_for_page
from relay_site.http.handoff import Handoff
from relay_site.review import history
from relay_site.review.access import approvals_of, is_turn_of, waiting
from relay_site.review.call import CallPage
from relay_site.review.changes import Changes
from relay_site.review.conversation import Conversation
from relay_site.review.forms import FORMS
from runs_app import service
from runs_app.models import Approval, Run
from sessions_app.auth.roles import (
    CONFIGURES,
    DECIDES,
    READS,
    MemberCredential,
    tenants_of,
)
from sessions_app.errors import RelayError

INBOX_PAGE = 100
# The errors that mean that the call has moved on since the reviewer's page was loaded.
REFUSALS = ("already_decided", "input_changed", "not_confirmed", "forbidden")


class Reviewer:
    """The signed-in reviewer: their request, their tenants, and the approvals that they may see."""

    def __init__(self, request: HttpRequest) -> None:
        self.request = request
        self.user: Any = request.user
        self.tenants = list(tenants_of(self.user, DECIDES))
        self.approvals = approvals_of(self.user)
        self.waiting = waiting(self.approvals).filter(is_turn_of(self.user))

    def show(self, template: str, status: int = 200, **context: Any) -> HttpResponse:
        common = {
            "count": self.waiting.count(),
            "now": timezone.now(),
            "tenants": self.tenants,
            "has_admin": tenants_of(self.user, READS).exists(),
        }
        return render(self.request, f"review/{template}.html", common | context, status=status)


def for_reviewers(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @never_cache
    @login_required
    @functools.wraps(view)
    def guarded(request: HttpRequest, **arguments: str) -> HttpResponse:
        reviewer = Reviewer(request)
        if not (reviewer.tenants or request.user.is_superuser):
            return reviewer.show("refused", 403)
        try:
            return view(reviewer, **arguments)
        except Http404:
            return reviewer.show("missing", 404)

    return guarded


@require_safe
@for_reviewers
def inbox(reviewer: Reviewer) -> HttpResponse:
    after = reviewer.request.GET.get("after", "")
    later = reviewer.waiting.filter(pk__gt=after) if after.isidentifier() else reviewer.waiting
    found = list(_listed(later)[: INBOX_PAGE + 1])
    with_others = waiting(reviewer.approvals).exclude(is_turn_of(reviewer.user))
    reserved = Approval.objects.filter(status="pending").exclude(reviewers="")
    administered = tenants_of(reviewer.user, CONFIGURES).filter(pk__in=reserved.values("tenant"))
    return reviewer.show(
        "inbox",
        approvals=found[:INBOX_PAGE],
        with_others=list(_listed(with_others)[:INBOX_PAGE]),
        has_more=len(found) > INBOX_PAGE,
        stranded_in=[tenant for tenant in administered if service.stranded_calls(tenant)],
    )


@require_safe
@for_reviewers
def past(reviewer: Reviewer) -> HttpResponse:
    form = history.SearchForm(reviewer.request.GET)
    if not form.is_valid():
        return reviewer.show("history", 400, form=form)
    # A live refresh of this page needs only the inbox count.
    if "X-Refresh" in reviewer.request.headers:
        return reviewer.show("history", form=form)
    found = history.search(_listed(reviewer.approvals), **form.cleaned_data)
    return reviewer.show("history", form=form, found=found, limit=history.SEARCHED_AT_ONCE)


@require_safe
@for_reviewers
def changes(reviewer: Reviewer) -> HttpResponse:
    return Handoff(
        Changes(
            [
                MemberCredential(tenant, reviewer.user.pk, DECIDES, reviewer.user.sign_in)
                for tenant in reviewer.tenants
            ]
        )
    )


@require_safe
@for_reviewers
def following(reviewer: Reviewer, id: str) -> HttpResponse:
    """Redirect to the next waiting call after this one, or else to the oldest, or to the inbox."""
    others = reviewer.waiting.exclude(pk=id).values_list("pk", flat=True)
    found = others.filter(pk__gt=id).first() or others.first()
    return redirect("review:call", found) if found else redirect("review:inbox")


@require_safe
@for_reviewers
def file(reviewer: Reviewer, id: str) -> HttpResponse:
    return download_for_page(reviewer.request, _page(reviewer, id).conversation.files)


@require_http_methods(["GET", "HEAD", "POST"])
@for_reviewers
def call(reviewer: Reviewer, id: str, action: str = "approve") -> HttpResponse:
    page, is_post = _page(reviewer, id), reviewer.request.method == "POST"
    form = FORMS[action](reviewer.request.POST if is_post else None, page.approval)
    show = functools.partial(reviewer.show, "call", form=form, action=action)
    if not is_post:
        return show(page=page, is_open=page.allows(action))
    try:
        if form.decide(reviewer.user):
            return redirect("review:call", id)
    except RelayError as error:
        if error.code not in REFUSALS:
            raise
        page = _page(reviewer, id)
        if page.my_vote is form.approves and form.agrees_with(page.approval):
            return redirect("review:call", id)  # The reviewer clicked twice.
        if error.code == "already_decided" or page.status != "pending":
            return show(409, page=page, came_second=True)
        return show(409, page=page, refusal=error.message)
    return show(400, page=page, is_open=page.allows(action))


def _page(reviewer: Reviewer, id: str) -> CallPage:
    rows = reviewer.approvals.select_related("tenant", "call", "run__app")
    if not (approval := rows.filter(pk=id).first()):
        raise Http404
    before = reviewer.request.GET.get("before", "")
    position = int(before) if before.isdecimal() and len(before) < 10 else None
    return CallPage(approval, Conversation(approval, reviewer.user.pk, position), reviewer.user.pk)


def _listed(approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    runs = Run.objects.select_related("app").only("user_id", "app__name")
    return approvals.prefetch_related("tenant", "call", Prefetch("run", runs))
