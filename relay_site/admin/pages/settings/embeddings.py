"""A tenant's own embeddings endpoint, and a test of it."""

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from relay_site.admin.base.forms import TenantForm
from relay_site.admin.base.model_admin import OnePerTenantAdmin
from relay_site.admin.base.registry import Menu, row_page
from relay_site.admin.base.rendering import render_page
from relay_site.admin.base.secrets import KeyField, SecretsForm
from relay_site.http.handoff import later
from skills_app.knowledge import service
from skills_app.knowledge.embedding.installed import search_notice
from skills_app.knowledge.models import EmbeddingEndpoint


class EmbeddingEndpointForm(TenantForm, SecretsForm):
    api_key = KeyField()


@admin.register(EmbeddingEndpoint)
class EmbeddingEndpointAdmin(OnePerTenantAdmin):
    menu = Menu("Settings", "scatter_plot", 55)
    intro = search_notice() or (
        "Documents are embedded by the server's own model, unless you name an OpenAI-compatible "
        "endpoint here. After a change of model, every document is indexed again."
    )
    form = EmbeddingEndpointForm
    fields = ("base_url", "model", "api_key")
    list_display = ("model", "base_url")


@row_page(EmbeddingEndpoint, "test", "Test connection", writes=True)
def test(request: HttpRequest, endpoint: EmbeddingEndpoint) -> HttpResponse:
    if request.method == "POST":
        return later(service.trial_of(endpoint))
    return render_page(request, "admin/settings/embeddings_test.html", "Test connection", endpoint)
