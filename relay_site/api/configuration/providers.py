"""`/v1/providers` and `/v1/model-policy`."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.base import View
from relay_site.api.configuration.base import Configure, RowSerializer, row_response, version_in
from relay_site.api.fields import Items, Object, Text, Texts
from relay_site.api.openapi import replies
from relay_site.http.handoff import later
from runs_app import service
from runs_app.models import ProviderFailure
from runs_app.registry.checks import models_to_test
from runs_app.registry.configured import configured_from
from runs_app.registry.tenant_models import ModelRegistry
from skills_app.configuration import service as configuration
from skills_app.models import ModelPolicy, ModelProvider, Tier


class ProviderFailureSerializer(serializers.ModelSerializer):
    run_id = serializers.CharField()

    class Meta:
        model = ProviderFailure
        fields = ("at", "run_id", "model", "message", "provider_message")


class ProviderSerializer(RowSerializer):
    api_key = Text(required=False, allow_blank=True, trim_whitespace=True)
    headers = Object(required=False)
    plain_headers = Object(required=False)
    secret_query = Object(required=False)
    models = Items(source="entries", child=Object(), required=False)
    last_failure = ProviderFailureSerializer(read_only=True, allow_null=True)

    class Meta:
        model = ModelProvider
        fields = (
            *("id", "name", "type", "base_url", "api_key"),
            *("headers", "plain_headers", "secret_query", "models", "last_failure"),
        )
        validators = ()


class Providers(Configure):
    noun = "provider"
    serializer_class = ProviderSerializer

    def get_queryset(self) -> QuerySet[Any]:
        return super().get_queryset().select_related("last_failure")

    @extend_schema(
        operation_id="testProvider",
        summary="Try the provider",
        request=None,
        responses=replies.ProviderCheck,
    )
    @action(["post"], detail=True)
    def test(self, request: Request, id: str) -> HttpResponse:
        """Make a tool round trip with each of its models that a tier or the fallback names."""
        models = models_to_test(configured_from(self.get_object()), self.caller.tenant)
        return later(lambda: service.check_models(models))


class ModelPolicySerializer(RowSerializer):
    allowed_models = Texts(required=False, allow_null=True)
    in_effect = serializers.SerializerMethodField()

    class Meta:
        model = ModelPolicy
        fields = (*Tier.values, "allowed_models", "fallback", "in_effect")

    def get_in_effect(self, row: ModelPolicy) -> dict[str, Any]:
        return ModelRegistry.load(row.tenant).summary()


class ModelPolicyView(View):
    serializer_class = ModelPolicySerializer

    @extend_schema(
        operation_id="getModelPolicy", summary="Read the model policy", tags=["providers"]
    )
    def get(self, request: Request) -> Response:
        """The tenant's tiers, allowed models and fallback, and the models now in effect."""
        return row_response(self.get_serializer(ModelPolicy.of(self.caller.tenant)))

    @extend_schema(
        operation_id="saveModelPolicy", summary="Change the model policy", tags=["providers"]
    )
    @transaction.atomic
    def post(self, request: Request) -> Response:
        """Change the policy, keeping the fields that are left out."""
        self.caller.tenant.lock()
        row = ModelPolicy.of(self.caller.tenant)
        configuration.require_version(row, version_in(request))
        serializer = self.get_serializer(row, data=self.data, partial=True)
        serializer.is_valid(raise_exception=True)
        serializer.save()
        return row_response(serializer)
