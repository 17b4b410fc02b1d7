"""Listing approvals, and deciding them."""

from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.base import View
from relay_site.api.fields import NoUnknownFields, Object, Text
from relay_site.api.run_shapes import ApprovalShape
from relay_site.api.runs import RunView
from runs_app import service
from runs_app.models import Approval

MAX_COMMENT = 4000


class ApprovalsQuery(serializers.Serializer):
    status = serializers.ChoiceField(Approval.Status.values, required=False)


class ApproveBody(NoUnknownFields):
    """A misspelt `input` is refused, because ignoring it would approve the original."""

    tool_call_id = Text(required=False, allow_null=True)
    input = Object(required=False, allow_null=True)
    comment = Text(default="", allow_blank=True, max_length=MAX_COMMENT)


class RejectBody(serializers.Serializer):
    tool_call_id = Text(required=False, allow_null=True)
    reason = Text(default="", allow_blank=True, max_length=MAX_COMMENT, source="comment")


class Approvals(ListModelMixin, View):
    scopes = ("approve",)
    serializer_class = ApprovalShape
    order = "pk"

    def get_queryset(self) -> QuerySet[Approval]:
        approvals = Approval.objects.open_to(None).filter(tenant=self.caller.tenant)
        return approvals.filter(**self.query(ApprovalsQuery)).select_related("run__session")

    def get(self, request: Request) -> Response:
        return self.list(request)


class Approve(RunView):
    scopes = ("approve",)
    shape: Any = ApproveBody

    def post(self, request: Request, id: str) -> Response:
        decision = service.Decision(
            self.shape is ApproveBody, self.caller.actor, **self.body(self.shape)
        )
        service.decide_as(self.caller, self.id, decision)
        if service.runs_of(self.caller).filter(pk=self.id).exists():
            return Response(self.shown(self.id))
        run: Any = self.caller.tenant.runs.get(pk=self.id)
        run.pending = []  # it also has a call for named reviewers, so no call is shown
        return Response(self.get_serializer(run).data | {"tool_calls": [], "steps": []})


class Reject(Approve):
    shape = RejectBody
