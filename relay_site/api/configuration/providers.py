"""`/v1/providers` and `/v1/model-policy`."""

from typing import Any

from django.db import transaction
from django.http import HttpResponse
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.base import View
from relay_site.api.configuration.base import Configure, RowShape
from relay_site.api.fields import Items, Object, Text, Texts
from relay_site.streams.handoff import later
from runs_app.providers.checks import check_policy, check_provider, try_out
from runs_app.providers.menu import Menu
from runs_app.providers.sources import source_of
from skills_app.models import ModelPolicy, ModelProvider, Tier


class ProviderShape(RowShape):
    api_key = Text(required=False, allow_blank=True, write_only=True, trim_whitespace=True)
    headers = Object(required=False, write_only=True)
    models = Items(source="entries", child=Object(), required=False)

    class Meta:
        model = ModelProvider
        fields = ("id", "name", "type", "base_url", "api_key", "headers", "models")
        validators = ()

    def apply(self, row: ModelProvider, values: dict[str, Any]) -> None:
        super().apply(row, values)
        row.clean_fields()
        check_provider(row)


class Providers(Configure):
    noun = "provider"
    serializer_class = ProviderShape

    @action(["post"], detail=True)
    def test(self, request: Request, id: str) -> HttpResponse:
        """Ask one of the provider's models for a few tokens."""
        source = source_of(self.get_object())
        return later(lambda: try_out(source))


class ModelPolicyShape(RowShape):
    allowed_models = Texts(required=False, allow_null=True)
    in_effect = serializers.SerializerMethodField()

    class Meta:
        model = ModelPolicy
        fields = (*Tier.values, "allowed_models", "fallback", "in_effect")

    def apply(self, row: ModelPolicy, values: dict[str, Any]) -> None:
        super().apply(row, values)
        check_policy(row)

    def get_in_effect(self, row: ModelPolicy) -> dict[str, Any]:
        return Menu.load(row.tenant).summary()


class Policy(View):
    serializer_class = ModelPolicyShape

    def get(self, request: Request) -> Response:
        """The tenant's tiers, allowed models and fallback, and what they come to."""
        return Response(self.get_serializer(ModelPolicy.of(self.caller.tenant)).data)

    @transaction.atomic
    def post(self, request: Request) -> Response:
        """Change the policy, keeping the fields that are left out."""
        self.caller.tenant.lock()
        row = ModelPolicy.of(self.caller.tenant)
        shape = self.get_serializer(row, data=self.data, partial=True)
        shape.is_valid(raise_exception=True)
        shape.save()
        return Response(shape.data)
