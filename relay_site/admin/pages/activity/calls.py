"""Tool calls for display. If a tool names its reviewers, only they see its input and output."""

from dataclasses import dataclass

from django.http import HttpRequest

from relay_site.admin.base.formatting import pretty
from relay_site.admin.base.rendering import url_of
from runs_app import service
from runs_app.models import Approval, ToolCall
from sessions_app.lib.jsontext import indented
from sessions_app.parts import DocumentPart, ImagePart, files_in


@dataclass(frozen=True)
class ShownCall:
    call: ToolCall
    is_hidden: bool

    @property
    def approval(self) -> Approval | None:
        return getattr(self.call, "approval", None)

    @property
    def approval_url(self) -> str:
        """A call that only the end user has been asked about has no page."""
        approval = None if self.is_hidden else self.approval
        return url_of(approval) if approval and approval.is_for_reviewers else ""

    @property
    def report(self) -> service.Report | None:
        return None if self.is_hidden else service.report_on(self.call, is_live=True)

    @property
    def input(self) -> str:
        """The input that the model gave, before any edit."""
        return "" if self.is_hidden else pretty((self.approval or self.call).input)

    @property
    def edited_input(self) -> str:
        approval = self.approval
        if self.is_hidden or not approval or approval.approved_input in (None, approval.input):
            return ""
        return pretty(approval.approved_input)

    @property
    def files(self) -> list[ImagePart | DocumentPart]:
        return [] if self.is_hidden else files_in(self.call.files or [])

    @property
    def output(self) -> str:
        return (
            pretty(indented(self.call.output))
            if self.call.is_finished and not self.is_hidden
            else ""
        )


def shown_calls(request: HttpRequest, run_ids: list[str]) -> list[ShownCall]:
    calls = ToolCall.objects.filter(run__in=run_ids)
    hidden = set(calls.hidden_from(request.user.pk).values_list("pk", flat=True))
    return [ShownCall(call, call.pk in hidden) for call in calls.select_related("approval")]
