"""A tenant's endpoint for transcribing audio."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from relay_site.admin.base.access import access_of
from relay_site.admin.base.forms import TenantForm
from relay_site.admin.base.model_admin import TenantAdmin
from relay_site.admin.base.registry import Menu
from relay_site.admin.base.secrets import KeyField, SecretsForm
from skills_app.models import TranscriptionEndpoint


class TranscriptionEndpointForm(TenantForm, SecretsForm):
    api_key = KeyField()


@admin.register(TranscriptionEndpoint)
class TranscriptionEndpointAdmin(TenantAdmin):
    menu = Menu("Settings", "mic", 56)
    intro = (
        "Audio that users attach is turned into text by the OpenAI-compatible endpoint that you "
        "name here. Without one, audio is refused."
    )
    form = TranscriptionEndpointForm
    fields = ("base_url", "model", "api_key", "usd_per_minute")
    list_display = ("model", "base_url")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        is_taken = access_of(request).chosen and self.get_queryset(request).exists()
        return super().changelist_view(request, {"has_add_permission": False} if is_taken else None)
