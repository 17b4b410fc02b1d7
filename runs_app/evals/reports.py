"""A comparison as the API returns it and the admin shows it."""

from collections.abc import Collection

from runs_app.evals.comparisons import Comparison, Pair
from runs_app.models import CaseResult, EvalResult
from sessions_app.lib.jsontext import Json


def report_on(
    result: EvalResult, baseline: EvalResult | None, hidden: Collection[int] = ()
) -> Json:
    """`hidden` has the ids of the recorded cases whose trials the reader may not see."""
    comparison = Comparison(baseline, result)
    before, after = comparison.figures
    problems = comparison.problems
    return {
        "id": result.pk,
        "baseline": baseline and baseline.pk,
        "ok": not problems,
        "problems": problems,
        "summary": comparison.summary,
        "p_value": comparison.p_value,
        "is_within_noise": comparison.is_within_noise,
        "before": before,
        "after": after,
        "cases": [_case(each, hidden) for each in comparison.pairs],
    }


def _case(pair: Pair, hidden: Collection[int]) -> Json:
    """Trials are read only for a case that has changed or that did not always pass."""
    has_news = bool(pair.before and pair.change != "same")
    has_news |= bool(pair.after and pair.after.passes < pair.after.done)
    has_news &= not any(side and side.recorded_id in hidden for side in (pair.before, pair.after))
    return {
        "name": pair.name,
        "change": pair.change,
        "is_regression": pair.is_regression,
        "p_value": pair.p_value,
        "is_within_noise": pair.is_within_noise,
        "before": pair.before and _side(pair.before, has_news, prefers_pass=pair.drop > 0),
        "after": pair.after and _side(pair.after, has_news, prefers_pass=pair.drop < 0),
    }


def _side(row: CaseResult, with_example: bool, *, prefers_pass: bool) -> Json:
    """The example is the trial that best shows the difference."""
    stored = CaseResult.objects.filter(pk=row.pk).values_list("trials", flat=True)
    trials = (stored.first() or []) if with_example else []
    order = ["passed", "failed", "error"] if prefers_pass else ["error", "failed", "passed"]
    example = min(trials, key=lambda each: order.index(each["outcome"]), default=None)
    counts = {name: getattr(row, name) for name in ("passes", "failures", "errors", "ms")}
    return counts | {"example": example}
