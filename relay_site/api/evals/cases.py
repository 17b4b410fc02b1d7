"""`/v1/eval-cases`, which are made from runs, and `/v1/eval-suggestions`."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.base import View
from relay_site.api.fields import NoUnknownFields, Object, Text, Texts
from runs_app.evals import recorded
from runs_app.models import RecordedCase
from sessions_app.errors import invalid, not_found


class SuiteQuery(serializers.Serializer):
    suite = Text(required=False, max_length=100)


class NewEvalCaseBody(NoUnknownFields):
    run_id = Text(max_length=40)
    suite = Text(default="", max_length=100, help_text="By default, the name of the run's skill.")


class EvalCaseBody(NoUnknownFields):
    case = Object()


class EvalCaseResponse(serializers.Serializer):
    id = serializers.IntegerField()
    suite = Text(source="suite.name")
    run_id = Text()
    case = Object(source="content")


class EvalSuggestion(serializers.Serializer):
    run_id = Text()
    skill = Text(allow_blank=True)
    reasons = Texts(help_text="Any of thumbs_down, rejected and edited.")


class EvalSuggestionsResponse(serializers.Serializer):
    runs = EvalSuggestion(many=True)


class _Cases(View):
    serializer_class = EvalCaseResponse

    def own(self) -> QuerySet[Any]:
        rows = RecordedCase.objects.filter(tenant=self.caller.tenant)
        return rows.select_related("suite").defer("suite__cases")


class EvalCases(ListModelMixin, _Cases):
    sort_key = "id"

    def get_queryset(self) -> QuerySet[Any]:
        suite = self.query(SuiteQuery).get("suite")
        return self.own().filter(suite__name=suite) if suite else self.own()

    @extend_schema(
        operation_id="listEvalCases",
        summary="List the cases that were made from runs",
        parameters=[SuiteQuery],
        responses=EvalCaseResponse(many=True),
    )
    def get(self, request: Request) -> Response:
        return self.list(request)

    @extend_schema(
        operation_id="addEvalCase",
        summary="Turn a run into a case",
        request=NewEvalCaseBody,
        responses={201: EvalCaseResponse},
    )
    def post(self, request: Request) -> Response:
        body, caller = self.body(NewEvalCaseBody), self.caller
        row = recorded.add(caller.tenant, body["run_id"], body["suite"], actor=caller.actor)
        return Response(EvalCaseResponse(row).data, status=201)


class EvalCaseDetail(_Cases):
    def get_object(self) -> RecordedCase:
        is_possible = self.id.isascii() and self.id.isdecimal()
        if is_possible and (row := self.own().filter(pk=self.id).first()):
            return row
        raise not_found("eval_case", self.id)

    @extend_schema(operation_id="getEvalCase", summary="Read a case that was made from a run")
    def get(self, request: Request, id: str) -> Response:
        return Response(EvalCaseResponse(self.get_object()).data)

    @extend_schema(operation_id="changeEvalCase", summary="Replace the case", request=EvalCaseBody)
    def put(self, request: Request, id: str) -> Response:
        row = self.get_object()
        try:
            recorded.change(row, self.body(EvalCaseBody)["case"])
        except ValidationError as error:
            raise invalid("case", error.messages[0]) from None
        return Response(EvalCaseResponse(row).data)

    @extend_schema(operation_id="deleteEvalCase", summary="Delete the case, and its trials")
    def delete(self, request: Request, id: str) -> Response:
        recorded.remove(self.get_object())
        return Response(status=204)


class EvalSuggestions(View):
    @extend_schema(
        operation_id="suggestEvalCases",
        summary="List the runs that would make good cases",
        responses=EvalSuggestionsResponse,
    )
    def get(self, request: Request) -> Response:
        found = recorded.suggestions(self.caller.tenant)
        runs = [{"run_id": run.pk, "skill": run.skill, "reasons": why} for run, why in found]
        return Response({"runs": runs})
