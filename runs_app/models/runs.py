"""Runs, their plans, their numbered events, and the leases of the processes that work on them."""

import functools
from typing import Any, TypedDict

import msgspec
from django.db import models, transaction
from django.db.models import Q

from runs_app.events.types import UsageTotals
from runs_app.models.usage import Counts
from sessions_app.fields import JsonField, SecretField
from sessions_app.models import ApiKey, App, Session, Tenant
from sessions_app.parts import Part, parts_of
from skills_app.plans import Plan


class StoredPlan(models.Model):
    """A plan is stored once, under its digest, for all the runs that start with it."""

    id = models.CharField(primary_key=True, max_length=32)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    content = JsonField()


@functools.lru_cache(64)
def load_plan(id: str) -> Plan:
    return msgspec.convert(StoredPlan.objects.get(pk=id).content, Plan)


def store_plans(plans: list[Plan]) -> None:
    """A plan remembers that it was stored, so each costs one write for each revision."""
    for plan in {id(each): each for each in plans if not each.is_stored}.values():
        row = StoredPlan(plan.id, plan.tenant_id, msgspec.to_builtins(plan))
        StoredPlan.objects.bulk_create([row], ignore_conflicts=True)
        transaction.on_commit(functools.partial(setattr, plan, "is_stored", True))


class TraceContext(TypedDict):
    """A run's place in a trace, in the terms of W3C Trace Context. The ids are hexadecimal."""

    trace_id: str
    span_id: str
    parent_id: str  # It is empty if the run began the trace.
    flags: int
    state: str


class Run(Counts):
    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        AWAITING_APPROVAL = "awaiting_approval"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    FINAL = ("done", "failed", "cancelled")
    # The kind of a run that is one tool call from outside. It adds nothing to the transcript, so it
    # does not take turns with its session's other runs.
    CALL = "call"
    # The runs whose key needs the scope `call`. See `scope`.
    NEEDS_CALL_SCOPE = Q(kind=CALL, agent="")
    # Such a run keeps its Idempotency-Key when it fails, so that a retry cannot act again.
    MAY_HAVE_ACTED = Q(tool_rounds__gt=0) | Q(is_delivered=True) | Q(has_writes=True)
    # The fields that may each hold a megabyte, and that a list leaves in the database.
    REQUEST = ("prompt", "prompt_parts", "payload", "history", "claims")

    # What was asked.
    id = models.CharField(primary_key=True, max_length=40, editable=False)
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="runs", db_index=False)
    app = models.ForeignKey(App, models.RESTRICT, related_name="runs", db_index=False)
    key = models.ForeignKey(ApiKey, models.RESTRICT, null=True, related_name="+", db_index=False)
    session = models.ForeignKey(Session, models.CASCADE, related_name="runs", db_index=False)
    user_id = models.CharField(max_length=256, blank=True)
    has_client_token = models.BooleanField(default=False)
    kind = models.CharField(max_length=12, help_text="Which of the engine's drivers works it.")
    plan = models.ForeignKey(
        StoredPlan, models.RESTRICT, null=True, related_name="+", db_index=False
    )
    skill = models.CharField(max_length=128, blank=True, help_text="The first of its skills.")
    agent = models.CharField(max_length=128, blank=True)
    # For a connected agent's tool call, the run of the event that it was made for.
    parent = models.ForeignKey(
        "self", models.DO_NOTHING, null=True, related_name="+", db_index=False, db_constraint=False
    )
    model = models.CharField(max_length=200, blank=True)
    prompt = models.TextField(blank=True)
    # All parts of the user's message, or null if it is only the text in `prompt`. Read `parts`.
    prompt_parts = JsonField(null=True)
    payload = JsonField(null=True)
    history = JsonField(null=True, help_text="The client's messages, which seed its session.")
    output_schema = JsonField(null=True, help_text="The message's, or else its skill's.")
    claims = JsonField(null=True, help_text="What the backend vouches for about the end user.")
    user_tokens = SecretField(null=True, help_text="By name. They are erased when the run ends.")
    replaces = models.CharField(
        max_length=40, blank=True, default="", help_text="The first of the runs that it replaced."
    )
    message_key = models.CharField(
        max_length=32, blank=True, default="", help_text="A digest of its client's id for it."
    )
    idempotency_key = models.CharField(max_length=255, null=True)  # noqa: DJ001
    request_digest = models.CharField(max_length=64, blank=True)
    is_background = models.BooleanField(default=False, help_text="No caller waits for its answer.")
    # A repeated request finds its run by this. It is cleared if the run ends without a write.
    fingerprint = models.CharField(max_length=32, null=True)  # noqa: DJ001
    client = models.CharField(
        max_length=64, blank=True, default="", help_text="The connection that awaits its answer."
    )
    client_retries = models.PositiveSmallIntegerField(
        default=0, help_text="How often its client had already sent the request that started it."
    )
    client_name = models.CharField(
        max_length=200, blank=True, default="", help_text="What an MCP client calls itself."
    )
    trace: Any = JsonField(null=True, help_text="A `TraceContext`, if tracing was on.")
    created_at = models.DateTimeField()

    # The outcome.
    status = models.CharField(max_length=20, choices=Status)
    text = models.TextField(blank=True)
    output: Any = JsonField(null=True, help_text="The answer's value, if it fits an output schema.")
    fallback = models.CharField(max_length=200, blank=True, help_text="The model that took over.")
    finish_reason = models.CharField(max_length=20, blank=True)
    error = JsonField(null=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    has_writes = models.BooleanField(
        default=False,
        help_text="A call with side effects has started, or one has asked for approval.",
    )
    has_waited = models.BooleanField(
        default=False, help_text="It is a call from outside, whose equals join its wait."
    )
    answered_at = models.DateTimeField(null=True, help_text="Noted only if a repeat could join it.")
    is_erased = models.BooleanField(default=False)
    replaced_by = models.CharField(
        max_length=40, blank=True, default="", help_text="The run that edited this one away."
    )

    # The engine's own state.
    process = models.CharField(max_length=40, blank=True)
    # Every write and every claim replaces this. A write must present the current value, so a
    # process that has lost the run cannot write to it.
    fencing_token = models.BigIntegerField(default=0)
    seq = models.PositiveIntegerField(default=0, help_text="The number of its last event.")
    # How many of the model's answers called tools.
    tool_rounds = models.PositiveSmallIntegerField(default=0)
    output_retries = models.PositiveSmallIntegerField(default=0)
    # Set from the moment that a connected agent may have received the run's event.
    is_delivered = models.BooleanField(default=False)
    tokens_left = models.PositiveIntegerField(null=True, help_text="Of the caller's max_tokens.")
    crashes = models.PositiveSmallIntegerField(default=0, help_text="Since its last finished step.")
    # While a model call is open: its reservation, and what to charge should its process die.
    reserved = models.BigIntegerField(null=True)
    open_call: Any = JsonField(null=True)
    # A run whose budget is reserved by other calls goes back to the queue. It stays until
    # the account's spent and reserved money is within the ceiling, or the configuration changes.
    awaited_account = models.CharField(max_length=64, blank=True)
    awaited_ceiling = models.BigIntegerField(default=0)
    awaited_revision = models.BigIntegerField(default=0)
    cancel_requested = models.BooleanField(default=False)
    # A decision came while the run was running, so it is queued again instead of pausing.
    nudged = models.BooleanField(default=False)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=("session",),
                condition=Q(status="running") & ~Q(kind="call"),
                name="one_running_run_per_session",
            ),
            models.UniqueConstraint(
                fields=("app", "idempotency_key"),
                condition=Q(idempotency_key__isnull=False),
                name="one_run_per_idempotency_key",
            ),
        )
        indexes = (
            models.Index(fields=("tenant", "id"), name="runs_of_tenant"),
            models.Index(fields=("app", "id"), name="runs_of_app"),
            models.Index(fields=("status", "tenant", "id"), name="runs_by_status"),
            models.Index(fields=("session", "status"), name="runs_of_session"),
            models.Index(fields=("session", "id"), name="runs_in_session_order"),
            models.Index(fields=("tenant", "user_id", "id"), name="runs_of_user"),
            models.Index(
                fields=("session",), condition=Q(replaced_by__gt=""), name="replaced_runs"
            ),
            models.Index(
                fields=("parent",), condition=Q(parent__isnull=False), name="runs_of_parent"
            ),
            models.Index(
                fields=("fingerprint",),
                condition=Q(fingerprint__isnull=False),
                name="runs_by_fingerprint",
            ),
        )

    def __str__(self) -> str:
        return self.id

    @property
    def parts(self) -> list[Part]:
        return parts_of(self.prompt_parts or self.prompt)

    @property
    def answered_by(self) -> str:
        return self.fallback or self.model

    @property
    def usage(self) -> UsageTotals:
        usage = super().usage
        is_reported = self.kind == "connected" and any(usage.values())
        return {**usage, "reported": True} if is_reported else usage

    @property
    def may_have_children(self) -> bool:
        """Only a connected agent that has skills can make calls, which are runs of their own."""
        return self.kind == "connected" and bool(self.plan_id)

    @property
    def with_children(self) -> list[str]:
        """The ids of the runs that hold this run's tool calls."""
        if not self.may_have_children:
            return [self.id]
        return [self.id, *Run.objects.filter(parent=self.id).values_list("pk", flat=True)]

    @property
    def may_have_acted(self) -> bool:
        return bool(self.tool_rounds) or self.is_delivered or self.has_writes

    @property
    def scope(self) -> str:
        """The scope that its key must keep. An agent's calls are part of answering a message."""
        return "call" if self.kind == self.CALL and not self.agent else "chat"

    @property
    def is_final(self) -> bool:
        return self.status in self.FINAL


class Event(models.Model):
    pk = models.CompositePrimaryKey("run_id", "seq")
    # Unchecked, as for messages: each write has just found its run, under the tenant's lock.
    run = models.ForeignKey(
        Run, models.CASCADE, related_name="events", db_index=False, db_constraint=False
    )
    seq = models.PositiveIntegerField()
    type = models.CharField(max_length=32)
    data = JsonField()
    at = models.DateTimeField()


class Lease(models.Model):
    """A process keeps its running runs for as long as it keeps renewing this."""

    process = models.CharField(primary_key=True, max_length=40)
    expires_at = models.DateTimeField()
