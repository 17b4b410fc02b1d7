"""How runs, their calls and their approvals are shown."""

from typing import Any

import msgspec
from django.db.models import Prefetch, QuerySet
from rest_framework import serializers

from relay_site.api.fields import Object
from relay_site.api.files import AttachmentsField
from runs_app import service
from runs_app.models import Approval, Feedback, Need, Run, ToolCall
from runs_app.models.runs import load_plan


def for_showing(runs: QuerySet[Run]) -> QuerySet[Run]:
    """The runs with what `RunSerializer` reads, in three queries."""
    return runs.select_related("session", "feedback").prefetch_related(
        Prefetch("calls", to_attr="tool_calls"),
        pending_approvals(),
    )


def pending_approvals() -> Prefetch:
    return Prefetch("approvals", Approval.objects.filter(status="pending"), "pending_approvals")


def with_reports(approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    """The approvals with what `ApprovalSerializer` reads for their `policy`."""
    return approvals.select_related("call", "run__app", "run__key").prefetch_related("answers")


class UsageSerializer(serializers.Serializer):
    tokens_in = serializers.IntegerField()
    tokens_out = serializers.IntegerField()
    cache_read_tokens = serializers.IntegerField()
    cache_write_tokens = serializers.IntegerField()
    cost_usd = serializers.FloatField()
    reported = serializers.BooleanField(
        required=False, help_text="It includes what a connected agent says that it used."
    )


class PendingApprovalSerializer(serializers.Serializer):
    tool_call_id = serializers.CharField(source="pk")
    name = serializers.CharField()
    input = Object(source="current_input")
    needs = serializers.ListField(
        child=serializers.ChoiceField(Need.values), help_text="The answers that are still missing."
    )
    reason = serializers.CharField(
        source="reason_for_user", required=False, help_text="Why the user must confirm, if known."
    )

    def to_representation(self, approval: Approval) -> dict[str, Any]:
        shown = super().to_representation(approval)
        return {name: value for name, value in shown.items() if value or name != "reason"}


class ToolCallSerializer(serializers.Serializer[ToolCall]):
    tool_call_id = serializers.CharField(source="pk")
    name = serializers.CharField()
    input = serializers.JSONField()
    output = serializers.JSONField(allow_null=True)
    is_error = serializers.BooleanField()


class FeedbackSerializer(serializers.ModelSerializer):
    class Meta:
        model = Feedback
        fields = ("rating", "comment", "updated_at")


class RunSerializer(serializers.ModelSerializer):
    session_id = serializers.CharField(source="session.name", allow_null=True)
    model = serializers.CharField(source="answered_by")
    finish_reason = serializers.SerializerMethodField()
    usage = UsageSerializer()
    tool_calls = ToolCallSerializer(many=True)
    pending_approvals = PendingApprovalSerializer(many=True)
    error = Object(allow_null=True)
    output = serializers.JSONField(allow_null=True, help_text="The answer that fits its schema.")
    feedback = FeedbackSerializer(allow_null=True)
    parent_id = serializers.CharField(
        allow_null=True, help_text="For a connected agent's call, the run of its event."
    )
    replaces = serializers.SerializerMethodField(help_text="The first run that it replaced.")
    replaced_by = serializers.SerializerMethodField(help_text="The run that replaced it.")

    class Meta:
        model = Run
        fields: tuple[str, ...] = (
            *("id", "session_id", "user_id", "agent", "status", "model", "text", "output"),
            *("finish_reason", "usage", "tool_calls", "pending_approvals", "error"),
            *("feedback", "replaces", "replaced_by", "parent_id"),
            *("created_at", "started_at", "finished_at"),
        )

    def to_representation(self, run: Any) -> dict[str, Any]:
        # A connected agent's calls belong to runs of their own. A new run has none, and is shown on
        # the event loop, where no query may be made.
        if run.may_have_children and not run._state.adding:
            run.tool_calls = ToolCall.objects.filter(run__parent=run)
            run.pending_approvals = Approval.objects.filter(run__parent=run, status="pending")
        return super().to_representation(run)

    def get_finish_reason(self, run: Run) -> str | None:
        return run.finish_reason or None

    def get_replaces(self, run: Run) -> str | None:
        return run.replaces or None

    def get_replaced_by(self, run: Run) -> str | None:
        return run.replaced_by or None


class RunStateSerializer(RunSerializer):
    class Meta(RunSerializer.Meta):
        fields = ("status", "pending_approvals", "error", "feedback", "created_at")


class RunDetailSerializer(RunSerializer):
    attachments = AttachmentsField(source="prompt_parts")
    skills = serializers.SerializerMethodField(help_text="The version of each skill that it used.")
    steps = serializers.SerializerMethodField(help_text="Its audit log.")

    class Meta(RunSerializer.Meta):
        fields = (*RunSerializer.Meta.fields, "prompt", "attachments", "skills", "steps")

    def get_skills(self, run: Run) -> dict[str, int]:
        return load_plan(run.plan_id).skills if run.plan_id else {}

    def get_steps(self, run: Run) -> list[dict[str, Any]]:
        # A client token can read the steps, and a policy's lookups are for staff only.
        unshown = ("text_delta", "lookup_started", "lookup_ended")
        events = run.events.exclude(type__in=unshown).order_by("seq")
        return [event.data | {"at": event.at} for event in events]


class AskerSerializer(serializers.Serializer):
    app = serializers.CharField(source="app.name")
    key = serializers.CharField(source="key.name", allow_null=True)
    agent = serializers.CharField(allow_blank=True)
    client_name = serializers.CharField(
        allow_blank=True, help_text="What an MCP client calls itself. Relay cannot check it."
    )


class ApprovalSerializer(serializers.ModelSerializer):
    tool_call_id = serializers.CharField(source="pk")
    run_id = serializers.CharField()
    session_id = serializers.CharField(source="run.session.name", allow_null=True)
    user_id = serializers.CharField(source="run.user_id", allow_blank=True)
    input = Object()
    approved_input = Object(allow_null=True)
    asked_by = AskerSerializer(source="run")
    policy = serializers.SerializerMethodField(help_text="What it found, and who has answered.")

    class Meta:
        model = Approval
        fields = (
            *("tool_call_id", "run_id", "session_id", "user_id", "name", "input", "reason"),
            *("status", "approved_input", "decided_by", "decided_at", "comment"),
            *("created_at", "expires_at", "policy", "asked_by"),
        )

    def get_policy(self, approval: Approval) -> dict[str, Any]:
        return msgspec.to_builtins(
            service.report_on(approval.call, as_of=self.context.get("as_of"))
        )
