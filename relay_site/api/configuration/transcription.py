"""`/v1/transcription-endpoints`, of which a tenant has at most one."""

from typing import Any

from django.db.models import QuerySet

from relay_site.api.configuration.base import Configure, RowSerializer
from relay_site.api.fields import Text
from skills_app.models import TranscriptionEndpoint


class TranscriptionEndpointSerializer(RowSerializer):
    api_key = Text(required=False, allow_blank=True, trim_whitespace=True)

    class Meta:
        model = TranscriptionEndpoint
        fields = ("id", "base_url", "model", "api_key", "usd_per_minute")


class TranscriptionEndpoints(Configure):
    noun = "transcription_endpoint"
    serializer_class = TranscriptionEndpointSerializer

    def existing(self) -> QuerySet[Any]:
        return self.get_queryset()
