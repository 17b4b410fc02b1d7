"""Which embedder a tenant's text goes to."""

from django.conf import settings

from skills_app.knowledge.embedding.base import Embedder
from skills_app.knowledge.embedding.local import Local
from skills_app.knowledge.embedding.remote import Remote, operators_grants
from skills_app.knowledge.models import EmbeddingEndpoint
from skills_app.network.policy import grants_of


def embedder_of(tenant_id: int) -> Embedder:
    own = EmbeddingEndpoint.objects.filter(tenant_id=tenant_id).select_related("tenant").first()
    if own:
        return embedder_at(own)
    if url := settings.RELAY_EMBEDDING_URL:
        key = settings.RELAY_EMBEDDING_API_KEY
        return Remote(url, settings.RELAY_EMBEDDING_MODEL, key, operators_grants(url))
    return Local(settings.RELAY_EMBEDDING_MODEL)


def embedder_at(endpoint: EmbeddingEndpoint) -> Embedder:
    return Remote(endpoint.base_url, endpoint.model, endpoint.api_key, grants_of(endpoint.tenant))
