"""A tenant's endpoint for transcribing audio."""

from django.contrib import admin

from relay_site.admin.base.forms import TenantForm
from relay_site.admin.base.model_admin import OnePerTenantAdmin
from relay_site.admin.base.registry import Menu
from relay_site.admin.base.secrets import KeyField, SecretsForm
from skills_app.models import TranscriptionEndpoint


class TranscriptionEndpointForm(TenantForm, SecretsForm):
    api_key = KeyField()


@admin.register(TranscriptionEndpoint)
class TranscriptionEndpointAdmin(OnePerTenantAdmin):
    menu = Menu("Settings", "mic", 56)
    intro = (
        "Audio that users attach is turned into text by the OpenAI-compatible endpoint that you "
        "name here. Without one, audio is refused."
    )
    form = TranscriptionEndpointForm
    fields = ("base_url", "model", "api_key", "usd_per_minute")
    list_display = ("model", "base_url")
