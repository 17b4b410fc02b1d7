"""Rating a run's answer, and reading the ratings of each skill version."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.approvals import MAX_COMMENT
from relay_site.api.base import View
from relay_site.api.fields import NoUnknownFields, Text
from relay_site.api.run_serializers import FeedbackSerializer
from relay_site.api.runs import RunView
from runs_app import service
from runs_app.models import Feedback


class FeedbackBody(NoUnknownFields):
    rating = serializers.ChoiceField(Feedback.Rating.values)
    comment = Text(default="", allow_blank=True, allow_null=True, max_length=MAX_COMMENT)


class RunFeedback(RunView):
    scopes = ("chat", "manage")
    open_to_tokens = ("PUT", "DELETE")

    @extend_schema(
        operation_id="setFeedback",
        summary="Rate the run's answer, in place of any earlier rating",
        request=FeedbackBody,
        responses=FeedbackSerializer,
    )
    def put(self, request: Request, id: str) -> Response:
        run, body = self.own_run(), self.body(FeedbackBody)
        saved = service.rate(self.caller, run, body["rating"], body["comment"] or "")
        return Response(FeedbackSerializer(saved).data)

    @extend_schema(operation_id="deleteFeedback", summary="Take the rating back")
    def delete(self, request: Request, id: str) -> Response:
        Feedback.objects.filter(run=self.own_run()).delete()
        return Response(status=204)


class RatingsQuery(serializers.Serializer):
    skill = Text(default="", allow_blank=True, help_text="Only the versions of this skill.")


class RatingsSerializer(serializers.Serializer):
    skill = Text()
    version = serializers.IntegerField()
    positive = serializers.IntegerField()
    negative = serializers.IntegerField()
    positive_rate = serializers.FloatField(help_text="From 0 to 1.")


class RatingsReportSerializer(serializers.Serializer):
    data = RatingsSerializer(many=True)  # type: ignore[assignment]
    next_cursor = Text(allow_null=True)


class RatingsReport(View):
    @extend_schema(
        operation_id="getRatings",
        summary="The feedback for each version of each skill",
        parameters=[RatingsQuery],
        responses=RatingsReportSerializer,
    )
    def get(self, request: Request) -> Response:
        skill = self.query(RatingsQuery)["skill"]
        self.refuse_unread_parameters()
        rows = RatingsSerializer(service.ratings_of(self.caller.tenant.pk, skill), many=True)
        return Response({"data": rows.data, "next_cursor": None})
