"""Sessions, read as transcripts."""

from typing import Any, NamedTuple

from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from relay_site.admin.base.filters import PeriodFilter, value_filter
from relay_site.admin.base.formatting import pretty
from relay_site.admin.base.logs import LogAdmin
from relay_site.admin.base.registry import Menu
from relay_site.admin.base.rendering import render_page, url_of
from relay_site.admin.base.scoping import visible
from relay_site.admin.pages.activity.calls import ShownCall, shown_calls
from runs_app.models import Approval, Run
from sessions_app.database.sizes import page_keys
from sessions_app.models import App, Message, Session
from sessions_app.parts import DocumentPart, ImagePart, files_in

MESSAGES_PER_PAGE = 100
# Relay's own messages to the model. They may quote a call that the viewer must not see.
_RELAYS_MESSAGES = (Message.Kind.NOTE, Message.Kind.SUMMARY)


class ShownMessage(NamedTuple):
    message: Message
    text: str
    calls: list[ShownCall]
    run_url: str

    @property
    def files(self) -> list[ImagePart | DocumentPart]:
        """Those of tools are shown with their calls, which may be hidden."""
        return files_in(self.message.content) if self.message.kind == "prompt" else []

    @property
    def files_url(self) -> str:
        return url_of(Run(pk=self.message.run_id), "file")

    is_replaced: bool


@admin.register(Session)
class SessionAdmin(LogAdmin):
    menu = Menu("Activity", "forum", 20)
    intro = "A session is one conversation of one app."
    id_prefix = "ses"
    list_display = ("time", "session", "title", "app", "user_id", "state")
    list_display_links = ("time", "session")
    list_select_related = ("app",)
    list_filter = (PeriodFilter, "app", value_filter("user_id", "user"))
    search_fields = ("name", "user_id")
    search_help_text = "A session's id or its user"

    def session(self, session: Session) -> str:
        return str(session)

    def exactly(self, request: HttpRequest, term: str) -> Q:
        apps = list(visible(request, App.objects.values_list("pk", flat=True)))
        named = Session.objects.filter(app__in=apps, name=term)
        return Q(pk__in=list(named.values_list("pk", flat=True)))

    def show(self, request: HttpRequest, row: Any) -> HttpResponse:
        said = row.messages.exclude(kind__in=(Message.Kind.RESULTS, Message.Kind.REWIND)).order_by(
            "-position"
        )
        if (before := request.GET.get("before", "")).isdecimal():
            said = said.filter(position__lt=int(before[:9]))
        if _has_hidden_calls(request, row):
            said = said.exclude(kind__in=_RELAYS_MESSAGES)
        positions, has_more = page_keys(said, "position", MESSAGES_PER_PAGE)
        page = list(said.filter(position__in=positions).reverse())
        return render_page(
            request,
            "admin/activity/session.html",
            "Session",
            row,
            transcript=_shown(request, page),
            earlier=positions[-1] if has_more else None,
            is_latest=not before,
            runs_url=f"{url_of(Run)}?session_id={row.pk}",
        )


def _has_hidden_calls(request: HttpRequest, session: Session) -> bool:
    approvals = Approval.objects.filter(run__session=session)
    return approvals.not_reserved_from(request.user.pk).count() < approvals.count()


def _shown(request: HttpRequest, page: list[Message]) -> list[ShownMessage]:
    waiting: dict[tuple[str, str], list[ShownCall]] = {}
    run_ids = list({each.run_id for each in page})
    replaced = set(
        Run.objects.filter(pk__in=run_ids, replaced_by__gt="").values_list("pk", flat=True)
    )
    for shown in shown_calls(request, run_ids):
        waiting.setdefault((shown.call.run_id, shown.call.block_id), []).append(shown)

    def calls_of(message: Message) -> list[ShownCall]:
        """Match from the end, because a model may reuse an id and the page may begin mid-run."""
        uses = [(message.run_id, b["id"]) for b in message.content if b["type"] == "tool_use"]
        return [waiting[use].pop() for use in reversed(uses) if waiting.get(use)][::-1]

    return [
        ShownMessage(
            each,
            pretty(each.text),
            calls_of(each),
            url_of(Run(pk=each.run_id)),
            each.run_id in replaced,
        )
        for each in reversed(page)
    ][::-1]
