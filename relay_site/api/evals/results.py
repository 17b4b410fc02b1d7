"""Estimating and starting a suite, and `/v1/eval-results`."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.as_code.apply import catalog_with, on_own_thread
from relay_site.api.base import View
from relay_site.api.evals import replies
from relay_site.api.evals.cases import SuiteQuery
from relay_site.api.fields import Flag, NoUnknownFields, Object, Text, Texts
from relay_site.http.handoff import Handoff, later
from runs_app.evals import results
from runs_app.evals.cases import MAX_REPEATS
from runs_app.evals.reports import report_on
from runs_app.models import EvalResult, EvalSuite
from sessions_app.auth.callers import Caller
from sessions_app.errors import invalid, not_found
from sessions_app.lib.jsontext import Json

MAX_KEY_LENGTH = 255


class EvalBody(NoUnknownFields):
    skills = Texts(required=False, max_length=50, help_text="In place of the suite's, as name@3.")
    model = Text(required=False, max_length=200)
    repeats = serializers.IntegerField(required=False, min_value=1, max_value=MAX_REPEATS)
    baseline = Text(required=False, max_length=40, help_text="A result's id, or `none`.")
    config = Object(required=False, help_text="An unapplied document, as /v1/config takes it.")
    prune = Flag(required=False, help_text="Try the document without what is absent from it.")


class ReportQuery(NoUnknownFields):
    against = Text(required=False, max_length=40, help_text="By default, its baseline.")


async def _prepared(caller: Caller, name: str, body: Json) -> results.Prepared:
    document, prune = body.pop("config", None), body.pop("prune", False)
    if prune and document is None:
        raise invalid("prune", "It needs a configuration file to try.")
    catalog = None if document is None else await catalog_with(caller, document, prune=prune)

    def prepare() -> results.Prepared:
        suite = caller.tenant.evalsuites.filter(name=name).first()
        for entry in (document or {}).get("evals") or ():
            if entry["name"].strip() == name:  # The document has passed its checks.
                suite = EvalSuite(suite.pk if suite else None, tenant=caller.tenant, **entry)
                suite.repeats = int(suite.repeats)
        if not suite:
            raise not_found("eval_suite", name)
        return results.prepare(caller, suite, results.Options(**body, catalog=catalog))

    return await on_own_thread(caller, prepare)


class EvalEstimate(View):
    @extend_schema(
        operation_id="estimateEval",
        summary="Estimate what running a suite would cost",
        request=EvalBody,
        responses=replies.EvalEstimateResponse,
    )
    def post(self, request: Request, id: str) -> Handoff:
        caller, name, body = self.caller, self.id, self.body(EvalBody)

        async def work() -> Json:
            return replies.EvalEstimateResponse((await _prepared(caller, name, body)).result).data

        return later(work)


class EvalStart(View):
    @extend_schema(
        operation_id="startEval",
        summary="Run a suite in the background",
        request=EvalBody,
        responses={202: replies.EvalResultResponse},
    )
    def post(self, request: Request, id: str) -> Handoff:
        caller, name, body = self.caller, self.id, self.body(EvalBody)
        if len(key := request.headers.get("Idempotency-Key", "")) > MAX_KEY_LENGTH:
            raise invalid("Idempotency-Key", f"It has at most {MAX_KEY_LENGTH} characters.")

        async def work() -> Json:
            prepared = await _prepared(caller, name, body)
            result = await on_own_thread(caller, results.start, prepared, key)
            return replies.EvalResultResponse(result).data

        return later(work, status=202)


class _Results(View):
    serializer_class: Any = replies.EvalResultResponse

    def result(self, id: str = "") -> EvalResult:
        if not (
            found := results.results_of(self.caller.tenant.pk).filter(pk=id or self.id).first()
        ):
            raise not_found("eval_result", id or self.id)
        return found

    def shown(self) -> Response:
        return Response(replies.EvalResultResponse(self.result()).data)


class EvalResults(ListModelMixin, _Results):
    sort_key = "-id"

    def get_queryset(self) -> QuerySet[Any]:
        rows, suite = results.results_of(self.caller.tenant.pk), self.query(SuiteQuery).get("suite")
        return rows.filter(suite_name=suite) if suite else rows

    @extend_schema(
        operation_id="listEvalResults",
        summary="List the results, newest first",
        parameters=[SuiteQuery],
        responses=replies.EvalResultResponse(many=True),
    )
    def get(self, request: Request) -> Response:
        return self.list(request)


class EvalResultDetail(_Results):
    @extend_schema(operation_id="getEvalResult", summary="Read a result's progress and totals")
    def get(self, request: Request, id: str) -> Response:
        return self.shown()


class EvalResultCases(ListModelMixin, _Results):
    serializer_class = replies.EvalCaseResultResponse
    sort_key = "id"

    def get_queryset(self) -> QuerySet[Any]:
        return self.result().cases.defer("content")

    @extend_schema(
        operation_id="listEvalTrials",
        summary="List a result's cases, with all their trials",
        responses=replies.EvalCaseResultResponse(many=True),
    )
    def get(self, request: Request, id: str) -> Response:
        return self.list(request)


class EvalReport(_Results):
    @extend_schema(
        operation_id="getEvalReport",
        summary="Compare a result with its baseline, or with another",
        parameters=[ReportQuery],
        responses=replies.EvalReportResponse,
    )
    def get(self, request: Request, id: str) -> Handoff:
        result, against = self.result(), self.query(ReportQuery).get("against")
        baseline = self.result(against) if against else result.baseline
        return later(lambda: on_own_thread(self.caller, report_on, result, baseline))


class CancelEval(_Results):
    @extend_schema(operation_id="cancelEval", summary="Cancel a result", request=None)
    def post(self, request: Request, id: str) -> Response:
        results.end(self.result(), "cancelled")
        return self.shown()


class AcceptEval(_Results):
    @extend_schema(operation_id="acceptEval", summary="Make a result the baseline", request=None)
    def post(self, request: Request, id: str) -> Response:
        results.accept(self.result())
        return self.shown()
