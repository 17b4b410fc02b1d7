"""The routes of evals, under /v1."""

from django.urls import path

from relay_site.api.configuration.eval_suites import EvalSuites
from relay_site.api.evals import cases, results

urlpatterns = [
    *EvalSuites.routes("evals"),
    path("evals/<id>/estimate", results.EvalEstimate.as_view()),
    path("evals/<id>/results", results.EvalStart.as_view()),
    path("eval-results", results.EvalResults.as_view()),
    path("eval-results/<id>", results.EvalResultDetail.as_view()),
    path("eval-results/<id>/cases", results.EvalResultCases.as_view()),
    path("eval-results/<id>/report", results.EvalReport.as_view()),
    path("eval-results/<id>/cancel", results.CancelEval.as_view()),
    path("eval-results/<id>/accept", results.AcceptEval.as_view()),
    path("eval-cases", cases.EvalCases.as_view()),
    path("eval-cases/<id>", cases.EvalCaseDetail.as_view()),
    path("eval-suggestions", cases.EvalSuggestions.as_view()),
]
