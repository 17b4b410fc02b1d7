"""`/v1/embedding-endpoints`, of which a tenant has at most one."""

from typing import Any

from django.db.models import QuerySet
from django.urls import URLPattern, path
from rest_framework.request import Request

from relay_site.api.configuration.base import Configure, RowShape
from relay_site.api.fields import Text
from relay_site.streams.handoff import Handoff, later
from skills_app.knowledge import service
from skills_app.knowledge.models import EmbeddingEndpoint


class EmbeddingEndpointShape(RowShape):
    api_key = Text(write_only=True, required=False, allow_blank=True)

    class Meta:
        model = EmbeddingEndpoint
        fields = ("id", "base_url", "model", "api_key")

    def apply(self, row: EmbeddingEndpoint, values: dict[str, Any]) -> None:
        if "api_key" not in values:
            row.check_key_may_go_to(values.get("base_url", row.base_url))
        super().apply(row, values)


class EmbeddingEndpoints(Configure):
    noun = "embedding_endpoint"
    serializer_class = EmbeddingEndpointShape

    @classmethod
    def routes(cls, prefix: str) -> list[URLPattern]:
        return [*super().routes(prefix), path(f"{prefix}/<id>/test", cls.as_view({"post": "test"}))]

    def existing(self) -> QuerySet[Any]:
        return self.get_queryset()

    def test(self, request: Request, id: str) -> Handoff:
        return later(service.trial_of(self.get_object()))
