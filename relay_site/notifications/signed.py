"""Webhooks for apps, signed as the Standard Webhooks specification describes."""

import base64
import hmac
import time

from rest_framework import serializers

from relay_site.api.run_serializers import ApprovalSerializer, RunSerializer, with_reports
from relay_site.notifications.channel import Channel, HttpNotification, Notification
from relay_site.notifications.links import review_link
from runs_app.models import Approval, Delivery, NotificationType, Webhook
from runs_app.models.notices import PING, SECRET_PREFIX
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json


class FinishedRunSerializer(RunSerializer):
    app = serializers.CharField()

    class Meta(RunSerializer.Meta):
        fields = (
            *("id", "app", "session_id", "user_id", "status", "model", "text", "finish_reason"),
            *("output", "usage", "error", "created_at", "started_at", "finished_at"),
        )


class DecisionSerializer(ApprovalSerializer):
    app = serializers.CharField(source="run.app")
    review_url = serializers.SerializerMethodField()

    class Meta(ApprovalSerializer.Meta):
        fields = (*ApprovalSerializer.Meta.fields, "app", "review_url")  # type: ignore[assignment]

    def get_review_url(self, approval: Approval) -> str:
        return review_link(approval.pk)


# These fields are left out of an approval request, so that a late retry has the same body as the
# first attempt.
_OF_THE_DECISION = ("status", "approved_input", "decided_by", "decided_at", "comment")


def _data_of(approval: Approval, delivery: Delivery) -> Json:
    if delivery.event != NotificationType.APPROVAL_REQUESTED:
        return DecisionSerializer(approval).data
    data: Json = DecisionSerializer(approval, context={"as_of": delivery.created_at}).data
    if any(
        each.edits and each.created_at <= delivery.created_at for each in approval.answers.all()
    ):
        data["input"] = approval.current_input  # Reviewers are being asked about an edit.
    return {name: value for name, value in data.items() if name not in _OF_THE_DECISION}


class Signed(Channel):
    batch = 16

    def __init__(self, webhook: Webhook) -> None:
        self._webhook = webhook

    def compose(self, deliveries: list[Delivery]) -> list[Notification]:
        subjects = self._subjects(deliveries)
        return [
            self._notification(each, subjects[subject])
            for each in deliveries
            if (subject := each.call_id or each.run_id or PING) in subjects
        ]

    def _subjects(self, deliveries: list[Delivery]) -> dict[str, Json | Approval]:
        tenant = self._webhook.tenant
        runs = tenant.runs.filter(pk__in=[each.run_id for each in deliveries if not each.call_id])
        approvals = tenant.approvals.filter(
            pk__in=[each.call_id for each in deliveries if each.call_id]
        )
        if self._webhook.app_id is None:
            # A call may have been given named reviewers since its notification was queued.
            approvals = approvals.filter(reviewers="")
        shown_runs = FinishedRunSerializer(runs.select_related("session", "app"), many=True)
        return {
            **{run["id"]: run for run in shown_runs.data},
            **with_reports(approvals.select_related("run__session", "run__app")).in_bulk(),
            PING: {"webhook": self._webhook.name},
        }

    def _notification(self, delivery: Delivery, subject: Json | Approval) -> Notification:
        data = _data_of(subject, delivery) if isinstance(subject, Approval) else subject
        body = jsontext.encode(
            {"type": delivery.event, "timestamp": delivery.created_at, "data": data}
        )
        return HttpNotification([delivery], self._webhook, body, self._headers(delivery.pk, body))

    def _headers(self, id: str, body: bytes) -> dict[str, str]:
        now = str(int(time.time()))
        signed = f"{id}.{now}.".encode() + body
        signatures = [_signature(secret, signed) for secret in self._webhook.secrets_in_use]
        return {
            "webhook-id": id,
            "webhook-timestamp": now,
            "webhook-signature": " ".join(signatures),
        }


def _signature(secret: str, content: bytes) -> str:
    key = base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    return f"v1,{base64.b64encode(hmac.digest(key, content, 'sha256')).decode()}"
