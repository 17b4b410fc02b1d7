"""Tool calls, what some of them wait for, and the answers that they get."""

import hashlib
from typing import Any, NotRequired, TypedDict

from django.db import models
from django.db.models import Exists, OuterRef
from django.utils import timezone

from runs_app.models.runs import Run
from sessions_app.fields import JsonField
from sessions_app.lib import jsontext
from sessions_app.models import Session, Tenant


class ToolCallQuerySet(models.QuerySet["ToolCall"]):
    def with_answers(self) -> "ToolCallQuerySet":
        return self.select_related("approval").prefetch_related("approval__answers")

    def file_ids(self) -> list[str]:
        """The ids of the images that these calls returned."""
        lists = self.filter(files__isnull=False).values_list("files", flat=True)
        return [block["file_id"] for blocks in lists for block in blocks]

    def hidden_from(self, user_id: int | None) -> "ToolCallQuerySet":
        """Those of one session's calls whose input and output this person may not see.

        They are the calls that are reserved for other reviewers, and the calls of the same tools
        that have no approval, because a refused repeat has the same input as the reserved call.
        """
        is_open = Exists(Approval.objects.not_reserved_from(user_id).filter(pk=OuterRef("pk")))
        theirs = Approval.objects.filter(~is_open, run__session__in=self.values("session"))
        return self.filter(~is_open, name__in=theirs.values("name"))


class ToolCall(models.Model):
    class State(models.TextChoices):
        REQUESTED = "requested"
        WAITING = "waiting"
        APPROVED = "approved"
        STARTED = "started"  # Only a call with side effects gets this state.
        FINISHED = "finished"
        UNKNOWN = "unknown"  # It has ended, and nobody knows whether it took effect.

    id = models.CharField(primary_key=True, max_length=40)
    run = models.ForeignKey(Run, models.CASCADE, related_name="calls", db_index=False)
    session = models.ForeignKey(Session, models.CASCADE, related_name="+", db_index=False)
    block_id = models.TextField(help_text="The model's own id for the call.")
    name = models.TextField()
    input = JsonField(help_text="As the model asked or, once approved, as approved.")
    target = models.CharField(max_length=64, blank=True, help_text="A digest of where it goes.")
    state = models.CharField(max_length=10, choices=State, default=State.REQUESTED.value)
    note = models.TextField(blank=True, help_text="What the model is told beside the output.")
    output = JsonField(null=True)
    files = JsonField(null=True, help_text="The parts for the images that the tool returned.")
    is_error = models.BooleanField(default=False)
    was_refused = models.BooleanField(default=False, help_text="The output is not the tool's.")
    evaluation = JsonField(null=True, help_text="What its policy found. It is for staff only.")
    announced_needs = JsonField(null=True, help_text="In its last `tool_awaiting_approval` event.")

    objects = ToolCallQuerySet.as_manager()

    class Meta:
        ordering = ("id",)
        indexes = (
            models.Index(fields=("run",), name="calls_of_run"),
            models.Index(
                fields=("session", "name"),
                condition=models.Q(was_refused=False),
                name="calls_by_tool",
            ),
            models.Index(
                fields=("session",),
                condition=models.Q(state__in=("waiting", "unknown")),
                name="calls_in_doubt",
            ),
        )

    def __str__(self) -> str:
        return self.name

    @property
    def is_finished(self) -> bool:
        return self.state in ("finished", "unknown")

    @property
    def loaded_approval(self) -> "Approval | None":
        """Its approval, if it has one in memory. This never makes a query."""
        return getattr(self, "approval", None) if ToolCall.approval.is_cached(self) else None

    @property
    def inputs(self) -> list[Any]:
        """Its input and, if its approval is loaded, the input that the model had asked for."""
        approval = self.loaded_approval
        return [self.input, approval.input] if approval else [self.input]


class UnknownOutcome(models.Model):
    """A call that may have taken effect. See `policy/unknown_outcomes.py`."""

    id = models.CharField(primary_key=True, max_length=64, help_text="A keyed digest of the call.")
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField(db_index=True)


class LimitEntry(models.Model):
    """A call that counts towards a limit. See `store/limits.py`. Its times are in microseconds."""

    id = models.CharField(primary_key=True, max_length=72, help_text="The call's id and counter.")
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", db_index=False)
    counter = models.CharField(max_length=32, help_text="A keyed digest of what is summed.")
    at = models.BigIntegerField()
    expires_at = models.BigIntegerField()
    total_before = models.TextField()
    total_after = models.TextField()

    class Meta:
        indexes = (
            models.Index(fields=("counter", "at"), name="limit_entries_in_order"),
            models.Index(fields=("expires_at",), name="limit_entries_by_expiry"),
        )


class Need(models.TextChoices):
    """The kinds of answer that a call can wait for, in the order in which they are asked."""

    CONFIRM = "confirm"  # from the end user
    REVIEW = "review"
    RESULT = "result"  # from the client that carries out the call


class Requirement(TypedDict):
    """Answers that a call must get before it runs."""

    need: str
    count: int  # of different parties who must accept
    group: NotRequired[str]  # Without it, the tool's reviewers are asked.
    allows_tokens: NotRequired[bool]  # A client token with the scope `approve` may review it.
    reason: NotRequired[str]  # Why the end user is asked, in words that they may read.


# All that a client tool's call waits for. No other call ever waits for a result.
CLIENT_RESULT = [Requirement(need=Need.RESULT.value, count=1)]


class ApprovalQuerySet(models.QuerySet["Approval"]):
    def open_to(self, user_id: int | None) -> "ApprovalQuerySet":
        """The approvals that this person may see and decide. For an API key, pass None."""
        return self.not_reserved_from(user_id).filter(is_for_reviewers=True)

    def not_reserved_from(self, user_id: int | None) -> "ApprovalQuerySet":
        """The same, together with those that only the end user has been asked about so far."""
        return self.filter(models.Q(reviewers="") | models.Q(reviewers__contains=f",{user_id},"))


class Approval(models.Model):
    """A call's wait for outside answers: what it requires, and how the wait ended."""

    class Status(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        REJECTED = "rejected"
        EXPIRED = "expired"
        CANCELLED = "cancelled"

    call = models.OneToOneField(ToolCall, models.CASCADE, primary_key=True, related_name="approval")
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="approvals", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="approvals")
    name = models.TextField("tool")
    input = JsonField(help_text="As the model asked.")
    reason = models.TextField(help_text="Why the call needs approval.")
    requirements = JsonField(default=list, help_text="A list of `Requirement`.")
    needs = JsonField(default=list, help_text="The kinds of answer that are still missing.")
    is_for_reviewers = models.BooleanField(default=True, help_text="Their turn has come.")
    reviewers = models.TextField(
        blank=True, help_text="User ids between commas. Empty: any reviewer."
    )
    named_reviewers = models.TextField(
        blank=True, default="", help_text="The tool's own, without the members of groups."
    )
    overrides = models.TextField(
        blank=True, default="", help_text="The tool's reviewers, if an admin has replaced them."
    )
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField()

    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING.value)
    approved_input = JsonField(null=True, help_text="It is set by an edit too.")
    edits = models.PositiveIntegerField(default=0, help_text="Each voids the answers before it.")
    comment = models.TextField(blank=True)
    decided_by = models.CharField(max_length=300, blank=True)
    decided_at = models.DateTimeField(null=True)

    objects = ApprovalQuerySet.as_manager()

    class Meta:
        ordering = ("call_id",)
        indexes = (
            models.Index(fields=("tenant", "status", "call"), name="approvals_of_tenant"),
            models.Index(fields=("status", "expires_at"), name="approvals_by_expiry"),
            models.Index(fields=("tenant", "decided_at", "call"), name="approvals_by_decision"),
        )

    def __str__(self) -> str:
        return self.name

    @property
    def current_status(self) -> str:
        """The status, which is "expired" as soon as time is up, even before the row says so."""
        is_overdue = self.status == "pending" and self.expires_at <= timezone.now()
        return "expired" if is_overdue else self.status

    @property
    def is_for_client(self) -> bool:
        return self.requirements == CLIENT_RESULT

    @property
    def current_input(self) -> Any:
        """The input that is being decided: the model's, or the latest edit."""
        return self.input if self.approved_input is None else self.approved_input

    @property
    def reason_for_user(self) -> str:
        return "\n".join(each["reason"] for each in self.requirements if "reason" in each)

    @property
    def input_digest(self) -> str:
        return self.digest_of(self.current_input)

    @property
    def valid_answers(self) -> list["CallAnswer"]:
        return [answer for answer in self.answers.all() if answer.edits == self.edits]

    @staticmethod
    def digest_of(input: Any) -> str:
        return hashlib.sha256(jsontext.canonical(input).encode()).hexdigest()

    @staticmethod
    def list_reviewers(user_ids: tuple[int, ...]) -> str:
        return f",{','.join(map(str, user_ids))}," if user_ids else ""

    @staticmethod
    def read_reviewers(listed: str) -> tuple[int, ...]:
        return tuple(int(each) for each in listed.split(",") if each)


class CallAnswer(models.Model):
    """One party's yes or no to a waiting call."""

    CLIENT_TOKEN = "client token"

    id = models.BigAutoField(primary_key=True)
    approval = models.ForeignKey(Approval, models.CASCADE, related_name="answers")
    need = models.CharField(max_length=10, choices=Need)
    accepts = models.BooleanField()
    result = JsonField(null=True, help_text="A client tool's `output` and `is_error`.")
    actor = models.CharField(max_length=300, help_text="Who answered, as the audit log names them.")
    party = models.CharField(
        max_length=40, default="", help_text="Tells one reviewer from another."
    )
    # The reviewer's groups at that moment. The empty name stands for the tool's own reviewers.
    groups = JsonField(default=list)
    edits = models.PositiveIntegerField(default=0, help_text="The approval's count at that moment.")
    comment = models.TextField(blank=True)
    created_at = models.DateTimeField()

    class Meta:
        ordering = ("id",)
