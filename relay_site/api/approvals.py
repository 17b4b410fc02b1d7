"""Listing approvals, and answering waiting calls as a reviewer, the end user or their client."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.generics import ListAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.base import View
from relay_site.api.fields import Flag, NoUnknownFields, Object, Text
from relay_site.api.run_serializers import (
    ApprovalSerializer,
    RunDetailSerializer,
    for_showing,
    with_reports,
)
from relay_site.api.runs import RunView
from runs_app import service
from runs_app.models import Approval, Need, Run
from sessions_app.lib.jsontext import Json

MAX_COMMENT = 4000


class ApprovalsQuery(serializers.Serializer):
    status = serializers.ChoiceField(Approval.Status.values, required=False)


class ApproveBody(NoUnknownFields):
    """Unknown fields are refused: ignoring a misspelt `input` would approve the original input."""

    tool_call_id = Text(required=False, allow_null=True)
    input = Object(required=False, allow_null=True)
    comment = Text(default="", allow_blank=True, max_length=MAX_COMMENT)


class RejectBody(serializers.Serializer):
    tool_call_id = Text(required=False, allow_null=True)
    reason = Text(default="", allow_blank=True, max_length=MAX_COMMENT, source="comment")


class ConfirmBody(NoUnknownFields):
    tool_call_id = Text(required=False, allow_null=True)
    accept = Flag(source="approve")
    input = Object(
        required=False, help_text="The input that the user saw. If it has changed, this is a 409."
    )


class ToolResultBody(NoUnknownFields):
    tool_call_id = Text()
    output = serializers.JSONField(allow_null=True)
    is_error = Flag(default=False)


@extend_schema_view(
    get=extend_schema(
        operation_id="listApprovals", summary="List approvals", parameters=[ApprovalsQuery]
    )
)
class Approvals(View, ListAPIView):
    scopes = ("approve",)
    serializer_class = ApprovalSerializer
    sort_key = "pk"

    def get_queryset(self) -> QuerySet[Approval]:
        approvals = Approval.objects.open_to(None).filter(tenant=self.caller.tenant)
        query = with_reports(approvals.filter(**self.query(ApprovalsQuery)))
        return query.select_related("run__session").defer(*(f"run__{name}" for name in Run.REQUEST))


class Approve(RunView):
    scopes = ("approve",)
    serializer: type[serializers.Serializer] = ApproveBody
    approves = True

    @extend_schema(
        operation_id="approveCall",
        summary="Approve a call",
        tags=["approvals"],
        request=ApproveBody,
    )
    def post(self, request: Request, id: str) -> Response:
        decision = service.Decision.by(
            self.caller, approve=self.approves, **self.body(self.serializer)
        )
        service.decide_as(self.caller, self.id, decision)
        if run := self.get_queryset().filter(pk=self.id).first():
            return Response(RunDetailSerializer(run).data)
        # The run has another call that only named reviewers may see, so all its calls are hidden.
        run = for_showing(self.caller.tenant.runs.all()).get(pk=self.id)
        hidden: Json = {"tool_calls": [], "pending_approvals": [], "steps": []}
        return Response(RunDetailSerializer(run).data | hidden)


@extend_schema_view(
    post=extend_schema(operation_id="rejectCall", summary="Reject a call", request=RejectBody)
)
class Reject(Approve):
    serializer = RejectBody
    approves = False


class Confirm(RunView):
    scopes = ("chat",)

    @extend_schema(
        operation_id="confirmCall",
        summary="Confirm or decline a call, as its end user",
        tags=["approvals"],
        request=ConfirmBody,
    )
    def post(self, request: Request, id: str) -> Response:
        body = self.body(ConfirmBody)
        digest = Approval.digest_of(body.pop("input")) if "input" in body else ""
        decision = service.Decision.by(self.caller, need=Need.CONFIRM, input_digest=digest, **body)
        service.decide_as(self.caller, self.id, decision)
        return Response(self.shown(self.id))


class ToolResults(RunView):
    scopes = ("chat",)

    @extend_schema(
        operation_id="sendToolResult",
        summary="Send the result of a client tool's call",
        request=ToolResultBody,
    )
    def post(self, request: Request, id: str) -> Response:
        decision = service.Decision.with_result(self.caller, **self.body(ToolResultBody))
        service.decide_as(self.caller, self.id, decision)
        return Response(self.shown(self.id))
