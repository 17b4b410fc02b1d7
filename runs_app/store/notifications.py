"""Storing webhook and email deliveries, in the transaction of the change that they report."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from django.conf import settings
from django.db.models import QuerySet

from runs_app.events import topics
from runs_app.journal import WriteBatch
from runs_app.models import Approval, Delivery, NotificationType, Run, Webhook
from sessions_app.auth.roles import DECIDES
from sessions_app.database import bulk
from sessions_app.lib.bus import bus
from sessions_app.lib.ids import new_id
from sessions_app.models import Member


class NotificationEvent(NamedTuple):
    event_type: NotificationType
    tenant_id: int
    revision: int  # of the tenant
    app_id: int
    run_id: str
    call_id: str = ""
    reviewers: str = ""  # as the approval lists them


def events_of_batch(batch: WriteBatch, revision: int) -> Iterator[NotificationEvent]:
    """Call this before the batch's pending approvals are marked as cancelled."""
    about = (batch.tenant_id, revision, batch.app_id, batch.run["id"])
    for row in batch.approvals:
        if row["is_for_reviewers"]:
            yield NotificationEvent(
                NotificationType.APPROVAL_REQUESTED, *about, row["call_id"], row["reviewers"]
            )
    if batch.closes_approvals:
        pending = Approval.objects.filter(run_id=batch.run["id"], status="pending")
        for call_id, reviewers in pending.filter(is_for_reviewers=True).values_list(
            "pk", "reviewers"
        ):
            yield NotificationEvent(NotificationType.APPROVAL_DECIDED, *about, call_id, reviewers)
    if batch.ends_run and not batch.parent_id:  # An agent's call is only a step of its event.
        yield NotificationEvent(NotificationType.RUN_FINISHED, *about)


def event_of(approval: Approval, event_type: NotificationType) -> NotificationEvent:
    run = Run.objects.values_list("tenant_id", "tenant__revision", "app_id", "id")
    about = run.get(pk=approval.run_id)
    return NotificationEvent(event_type, *about, approval.pk, approval.reviewers)


def tell_new_reviewers(tenant_id: int, approvals: QuerySet[Approval], reviewers: str) -> None:
    """Email those of `reviewers` who could not see these approvals so far."""
    if not settings.EMAIL_URL:
        return
    user_ids = _reviewers_with_email(tenant_id, reviewers)
    rows = approvals.exclude(reviewers="").values_list("run_id", "pk", "reviewers")
    event_type = NotificationType.APPROVAL_REQUESTED
    post(
        [
            _delivery(
                NotificationEvent(event_type, tenant_id, 0, 0, run_id, call_id), user_id=user_id
            )
            for run_id, call_id, before in rows
            for user_id in user_ids
            if user_id not in Approval.read_reviewers(before)
        ]
    )


def record(event: list[NotificationEvent]) -> None:
    post([delivery for each in event for delivery in _deliveries(each)])


def post(deliveries: list[Delivery]) -> None:
    bulk.insert(Delivery, [bulk.row(delivery) for delivery in deliveries])
    wake(deliveries)


def wake(deliveries: list[Delivery]) -> None:
    for recipient in {(each.webhook_id, each.user_id) for each in deliveries}:
        bus.publish_on_commit(topics.NOTIFICATIONS, recipient)


def _deliveries(event: NotificationEvent) -> Iterator[Delivery]:
    for webhook in _webhooks(event.tenant_id, event.revision):
        if webhook.wants(event.event_type, event.app_id, has_named_reviewers=bool(event.reviewers)):
            yield _delivery(event, webhook_id=webhook.pk)
    if event.event_type == NotificationType.APPROVAL_REQUESTED and settings.EMAIL_URL:
        for user_id in _reviewers_with_email(event.tenant_id, event.reviewers):
            yield _delivery(event, user_id=user_id)


def _delivery(event: NotificationEvent, **recipient: int) -> Delivery:
    return Delivery(
        id=new_id("ntc"),
        tenant_id=event.tenant_id,
        event=event.event_type.value,
        run_id=event.run_id,
        call_id=event.call_id,
        **recipient,
    )


@functools.lru_cache(4096)
def _webhooks(tenant_id: int, revision: int) -> list[Webhook]:
    """Read once for each revision, so that a turn costs no query."""
    webhooks = Webhook.objects.filter(tenant_id=tenant_id, enabled=True)
    return list(webhooks.only("kind", "app_id", "events"))


def _reviewers_with_email(tenant_id: int, reviewers: str) -> list[int]:
    members = Member.objects.filter(tenant_id=tenant_id, role__in=DECIDES).exclude(user__email="")
    named = Approval.read_reviewers(reviewers)
    return [id for id in members.values_list("user_id", flat=True) if not named or id in named]
