"""`/v1/embedding-endpoints`, of which a tenant has at most one."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request

from relay_site.api.configuration.base import Configure, RowSerializer
from relay_site.api.fields import Text
from relay_site.api.openapi import replies
from relay_site.http.handoff import Handoff, later
from skills_app.knowledge import service
from skills_app.knowledge.models import EmbeddingEndpoint


class EmbeddingEndpointSerializer(RowSerializer):
    api_key = Text(required=False, allow_blank=True, trim_whitespace=True)

    class Meta:
        model = EmbeddingEndpoint
        fields = ("id", "base_url", "model", "api_key")


class EmbeddingEndpoints(Configure):
    noun = "embedding_endpoint"
    serializer_class = EmbeddingEndpointSerializer

    def existing(self) -> QuerySet[Any]:
        return self.get_queryset()

    @extend_schema(
        operation_id="testEmbeddingEndpoint",
        summary="Try the endpoint",
        request=None,
        responses=replies.Check,
    )
    @action(["post"], detail=True)
    def test(self, request: Request, id: str) -> Handoff:
        return later(service.trial_of(self.get_object()))
