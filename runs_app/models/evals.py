"""Eval suites, the cases that were made from runs, and results."""

from typing import Any

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q

from runs_app.evals.cases import MAX_REPEATS, validate_written
from runs_app.models.runs import Run
from sessions_app.fields import JsonField
from sessions_app.models import ApiKey, App, Configuration, Tenant
from skills_app.models.skills import texts_field
from skills_app.models.validators import validate_name


class EvalSuite(Configuration):
    name = models.CharField(max_length=100, validators=[validate_name])
    description = models.TextField(blank=True, max_length=2000)
    skills = texts_field(default=list, help_text="With none, the default skills are used.")
    model = models.CharField(max_length=200, blank=True, help_text="Empty: the skill's own tier.")
    judge_model = models.CharField(
        max_length=200, blank=True, help_text="It judges rubrics. Empty: the balanced tier."
    )
    repeats = models.PositiveSmallIntegerField(
        default=1,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_REPEATS)],
        help_text="How often each case is played. More repeats tell a change from noise better.",
    )
    cases: Any = JsonField(default=list, blank=True, validators=[validate_written])

    class Meta:
        constraints = (models.UniqueConstraint(fields=("tenant", "name"), name="one_eval_suite"),)

    def __str__(self) -> str:
        return self.name


class RecordedCase(models.Model):
    """A case that was made from a run. It is an end user's content, and not configuration.

    So it is in no export and no audit row, and it is deleted when either of its runs is erased.
    """

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    suite = models.ForeignKey(EvalSuite, models.CASCADE, related_name="recorded", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    # The oldest run that its history quotes. Retention reaches that one first.
    first_run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    name = models.CharField(max_length=128)
    content: Any = JsonField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=("suite", "run"), name="one_case_of_run"),)

    def __str__(self) -> str:
        return self.name


class EvalResult(models.Model):
    """One playing of a suite. What its cases hold and what the model said are in `CaseResult`."""

    class Status(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        CANCELLED = "cancelled"
        FAILED = "failed"

    id = models.CharField(primary_key=True, max_length=40)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="eval_results", db_index=False)
    # It is null for a suite that is only in an unapplied file.
    suite = models.ForeignKey(EvalSuite, models.CASCADE, null=True, related_name="+")
    suite_name = models.CharField("suite", max_length=100)
    app = models.ForeignKey(App, models.CASCADE, related_name="+", db_index=False)
    key = models.ForeignKey(ApiKey, models.CASCADE, null=True, related_name="+", db_index=False)
    created_at = models.DateTimeField(auto_now_add=True)
    request_digest = models.CharField(max_length=32)
    idempotency_key = models.CharField(max_length=255, blank=True)

    skills = JsonField(default=dict, help_text="The version of each.")
    model = models.CharField(max_length=200)
    judge_model = models.CharField(max_length=200, blank=True)
    repeats = models.PositiveSmallIntegerField()
    has_file = models.BooleanField(default=False, help_text="It tried an unapplied file.")
    is_experiment = models.BooleanField(help_text="It tried something that is not in use.")
    setup = JsonField(null=True, help_text="What it is played against, until it has ended.")
    baseline = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    estimate = models.BigIntegerField()

    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING.value)
    process = models.CharField(max_length=40, blank=True)
    crashes = models.PositiveSmallIntegerField(default=0, help_text="Since its last trial ended.")
    error = models.TextField(blank=True)
    total = models.PositiveIntegerField(help_text="Trials: cases times repeats.")
    done = models.PositiveIntegerField(default=0)
    passes = models.PositiveIntegerField(default=0)
    errors = models.PositiveIntegerField(default=0)
    cost = models.BigIntegerField(default=0, help_text="All that was charged, the judge included.")
    is_ok = models.BooleanField(null=True, help_text="It ended with no regression and no error.")
    finished_at = models.DateTimeField(null=True)
    accepted_at = models.DateTimeField(null=True, help_text="When it became the suite's baseline.")

    class Meta:
        indexes = (
            models.Index(fields=("tenant", "suite_name", "id"), name="results_of_suite"),
            models.Index(fields=("status",), condition=Q(status="running"), name="running_evals"),
        )

    def __str__(self) -> str:
        return self.id

    @property
    def skill_names(self) -> list[str]:
        return [f"{name}@{version}" for name, version in self.skills.items()]


class CaseResult(models.Model):
    """A case in a result, with each of its trials."""

    id = models.BigAutoField(primary_key=True)
    result = models.ForeignKey(EvalResult, models.CASCADE, related_name="cases")
    recorded = models.ForeignKey(RecordedCase, models.CASCADE, null=True, related_name="+")
    name = models.CharField(max_length=128)
    digest = models.CharField(max_length=32, help_text="Only equal cases are compared.")
    content = JsonField(null=True, help_text="The case as it was, until all its trials have ended.")
    trials: Any = JsonField(default=list)
    passes = models.PositiveSmallIntegerField(default=0)
    failures = models.PositiveSmallIntegerField(default=0)
    errors = models.PositiveSmallIntegerField(default=0)
    cost = models.BigIntegerField(default=0, help_text="Of the model under test.")
    ms = models.BigIntegerField(default=0, help_text="How long that model took in all.")

    class Meta:
        ordering = ("id",)

    @property
    def done(self) -> int:
        return self.passes + self.failures + self.errors


class EvalReservation(models.Model):
    """A trial's open model call. It outlives its result, so that it is always settled."""

    id = models.CharField(primary_key=True, max_length=64)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    app = models.ForeignKey(App, models.RESTRICT, related_name="+", db_index=False)
    result_id = models.CharField(max_length=40)
    skill = models.CharField(max_length=128, help_text="What usage shows in place of a skill.")
    process = models.CharField(max_length=40)
    amount = models.BigIntegerField()
    open_call: Any = JsonField(help_text="What to charge should its process die.")
