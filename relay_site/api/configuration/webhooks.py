"""`/v1/webhooks`, and each webhook's log of deliveries."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.configuration.base import Configure, NewSecret, RowSerializer
from relay_site.api.fields import Object, Text, Texts
from relay_site.notifications import outbox
from runs_app.models import Delivery, Webhook
from sessions_app.errors import not_found
from skills_app.configuration import service as configuration


class WebhookSerializer(RowSerializer):
    url = Text()
    origin = serializers.CharField(read_only=True, help_text="The rest of the URL is secret.")
    app = Text(required=False, allow_null=True, help_text="Only this app's runs. Null: all.")
    events = Texts(required=False)
    secret = NewSecret()

    class Meta:
        model = Webhook
        fields = ("id", "name", "kind", "url", "origin", "app", "events", "enabled", "secret")

    def values_for(self, row: Any, values: dict[str, Any]) -> dict[str, Any]:
        if (name := values.get("app")) is not None:
            values["app"] = row.tenant.apps.filter(name=name).first()
            if values["app"] is None:
                raise ValidationError({"app": f"There is no app {name!r}."})
        return values


class DeliverySerializer(serializers.ModelSerializer):
    tool_call_id = serializers.CharField(source="call_id", allow_blank=True)
    next_attempt_at = serializers.DateTimeField(source="due_at", allow_null=True)
    attempts = serializers.ListField(child=Object())

    class Meta:
        model = Delivery
        fields = (
            *("id", "event", "run_id", "tool_call_id", "status", "attempts"),
            *("created_at", "next_attempt_at"),
        )


class DeliveriesQuery(serializers.Serializer):
    status = serializers.ChoiceField(Delivery.Status.values, required=False)


class Webhooks(Configure):
    noun = "webhook"
    serializer_class = WebhookSerializer

    def get_queryset(self) -> QuerySet[Webhook]:
        return super().get_queryset().select_related("app")

    @extend_schema(
        operation_id="rotateWebhookSecret", summary="Give the webhook a new secret", request=None
    )
    @action(["post"], detail=True)
    def rotate(self, request: Request, id: str) -> Response:
        webhook = self.get_object()
        webhook.new_secret = configuration.rotate(webhook, actor=self.caller.actor)
        return Response(self.get_serializer(webhook).data)

    @extend_schema(
        operation_id="testWebhook",
        summary="Send it a ping",
        request=None,
        responses={202: DeliverySerializer},
    )
    @action(["post"], detail=True)
    def test(self, request: Request, id: str) -> Response:
        return Response(DeliverySerializer(outbox.ping(self.get_object())).data, status=202)

    @extend_schema(
        operation_id="listDeliveries",
        summary="List its deliveries",
        parameters=[DeliveriesQuery],
        responses=DeliverySerializer(many=True),
    )
    @action(["get"], detail=True)
    def deliveries(self, request: Request, id: str) -> Response:
        self.sort_key = "-id"
        log = self.get_object().deliveries.filter(**self.query(DeliveriesQuery))
        page = self.paginate_queryset(log)
        return self.get_paginated_response(DeliverySerializer(page, many=True).data)

    @extend_schema(
        operation_id="resendDelivery",
        summary="Send a delivery again",
        request=None,
        responses={202: DeliverySerializer},
    )
    @action(["post"], detail=True, url_path="deliveries/<delivery_id>/resend")
    def resend(self, request: Request, id: str, delivery_id: str) -> Response:
        if not (delivery := self.get_object().deliveries.filter(pk=delivery_id).first()):
            raise not_found("delivery", delivery_id)
        outbox.resend(delivery)
        return Response(DeliverySerializer(delivery).data, status=202)
