"""How results, their cases and their reports are shown."""

from rest_framework import serializers

from relay_site.api.fields import Flag, Items, Object, Text, Texts
from runs_app.models import EvalResult
from runs_app.models.usage import PER_USD

_CHANGES = ("same", "worse", "better", "new", "removed", "edited", "error", "not_compared")


class _Dollars(serializers.FloatField):
    def to_representation(self, nanos: int) -> float:  # type: ignore[override]
        return nanos / PER_USD


class EvalEstimateResponse(serializers.Serializer):
    suite = Text(source="suite_name")
    skills = Texts(source="skill_names")
    model = Text()
    judge_model = Text(allow_blank=True)
    repeats = serializers.IntegerField()
    has_file = Flag()
    total = serializers.IntegerField(help_text="Trials: cases times repeats.")
    estimate_usd = _Dollars(source="estimate")
    baseline = Text(source="baseline_id", allow_null=True)


class EvalResultResponse(EvalEstimateResponse):
    id = Text()
    status = serializers.ChoiceField(EvalResult.Status.values)
    ok = Flag(source="is_ok", allow_null=True, help_text="No regression and no error.")
    done = serializers.IntegerField()
    passes = serializers.IntegerField()
    errors = serializers.IntegerField()  # type: ignore[assignment]
    cost_usd = _Dollars(source="cost")
    error = Text(allow_blank=True)
    created_at = serializers.DateTimeField()
    finished_at = serializers.DateTimeField(allow_null=True)
    accepted_at = serializers.DateTimeField(allow_null=True)


class EvalTrial(serializers.Serializer):
    outcome = serializers.ChoiceField(("passed", "failed", "error"))
    problems = Texts()
    text = Text(allow_blank=True)
    calls = Items(child=Object(), help_text="Each `tool`, `input` and `verdicts`.")
    unrecorded = Items(child=Object(), help_text="The calls and lookups that had no recording.")
    checks = Items(
        child=Object(), help_text="Each `check`, `outcome`, `detail`, `is_model_judged`."
    )
    cost_usd = serializers.FloatField()
    ms = serializers.IntegerField()


class _Counts(serializers.Serializer):
    passes = serializers.IntegerField()
    failures = serializers.IntegerField()
    errors = serializers.IntegerField()  # type: ignore[assignment]
    ms = serializers.IntegerField()


class EvalCaseResultResponse(_Counts):
    name = Text()
    trials = EvalTrial(many=True)


class EvalSide(_Counts):
    example = EvalTrial(allow_null=True)


class EvalComparedCase(serializers.Serializer):
    name = Text()
    change = serializers.ChoiceField(_CHANGES)
    is_regression = Flag()
    p_value = serializers.FloatField(allow_null=True)
    is_within_noise = Flag()
    before = EvalSide(allow_null=True)
    after = EvalSide(allow_null=True)


class EvalFigures(serializers.Serializer):
    trials = serializers.IntegerField()
    pass_rate = serializers.FloatField(allow_null=True)
    cost_usd_per_trial = serializers.FloatField(allow_null=True)
    median_ms = serializers.IntegerField(allow_null=True)


class EvalReportResponse(serializers.Serializer):
    id = Text()
    baseline = Text(allow_null=True)
    ok = Flag()
    problems = Texts()
    summary = Text()
    p_value = serializers.FloatField(allow_null=True)
    is_within_noise = Flag()
    before = EvalFigures(allow_null=True)
    after = EvalFigures()
    cases = EvalComparedCase(many=True)
