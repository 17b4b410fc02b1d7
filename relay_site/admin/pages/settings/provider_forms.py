"""The forms for a provider and for a model policy, whether a tenant's or the operator's."""

from itertools import zip_longest
from typing import Any

import msgspec
from django import forms
from django.core.exceptions import ValidationError
from django.template.loader import render_to_string
from unfold.widgets import INPUT_CLASSES, UnfoldBooleanSwitchWidget

from relay_site.admin.base.dependencies import dependents_of_models
from relay_site.admin.base.forms import ConfigurationForm, LinesField, offer
from relay_site.admin.base.secrets import (
    HeadersField,
    KeyField,
    PlainHeadersField,
    SecretQueryField,
    SecretsForm,
)
from runs_app.providers.remote import provider_types
from runs_app.registry.tenant_models import ModelRegistry
from sessions_app.lib.jsontext import Json
from sessions_app.lib.typed import plain_number
from skills_app.models import ModelPolicy, ModelProvider, Tier
from skills_app.models.providers import parse_entries

COLUMNS = {
    "name": "Name",
    "input_price": "Input",
    "output_price": "Output",
    "cache_read_price": "Cache read",
    "cache_write_price": "Cache write",
    "context_window": "Context window",
    "max_output_tokens": "Longest answer",
    "reads_images": "Reads images",
    "reads_pdfs": "Reads PDFs",
}
BLANK_ROWS = 2
MAX_WARNINGS = 20


class EntriesWidget(forms.Widget):
    """A table with a row for each model, and some blank rows."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> Any:
        rows = [
            [(f"{name}-{key}", title, row.get(key)) for key, title in COLUMNS.items()]
            for row in [*(value or []), *[Json()] * BLANK_ROWS]
        ]
        context = {"titles": COLUMNS.values(), "rows": rows, "classes": " ".join(INPUT_CLASSES)}
        return render_to_string("admin/settings/provider_models.html", context | (attrs or {}))

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[Json]:
        rows = zip_longest(*(data.getlist(f"{name}-{key}") for key in COLUMNS), fillvalue="")
        cells = [zip(COLUMNS, map(str.strip, row), strict=True) for row in rows]
        return list(filter(None, ({key: text for key, text in row if text} for row in cells)))

    def value_omitted_from_data(self, data: Any, files: Any, name: str) -> bool:
        return False


class EntriesField(forms.Field):
    widget = EntriesWidget

    def clean(self, value: list[Json]) -> list[Json]:
        rows = [
            {
                key: text if key == "name" or key.startswith("reads_") else plain_number(text)
                for key, text in row.items()
            }
            for row in value
        ]
        return msgspec.to_builtins(parse_entries(rows, strict=False))


class ProviderForm(SecretsForm):
    type = forms.ChoiceField()
    api_key = KeyField()
    headers = HeadersField()
    plain_headers = PlainHeadersField()
    secret_query = SecretQueryField()
    entries = EntriesField(
        label="Models",
        required=False,
        help_text="The first is the default. Prices are US dollars per million tokens; leave "
        "them out to use the published ones. A well-known provider's other models need no row. "
        "By default, only well-known models are sent images and PDFs.",
    )
    # It is shown only along with the warning that it answers.
    despite_dependents = forms.BooleanField(
        label="Remove these models anyway", required=False, widget=forms.HiddenInput
    )

    class Meta:
        model = ModelProvider
        fields = (
            *("name", "type", "base_url", "api_key"),
            *("headers", "plain_headers", "secret_query"),
            "entries",
            "despite_dependents",
        )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        offer(self, "type", [(type, kind.label) for type, kind in provider_types().items()])

    def _post_clean(self) -> None:
        super()._post_clean()
        if self.errors or not self.instance.pk or self.cleaned_data["despite_dependents"]:
            return
        stored = ModelProvider.objects.get(pk=self.instance.pk)
        if dependents := dependents_of_models(stored, self.instance):
            self.fields["despite_dependents"].widget = UnfoldBooleanSwitchWidget()
            self.add_error("despite_dependents", [each.text for each in dependents[:MAX_WARNINGS]])


class ModelPolicyForm(ConfigurationForm):
    any_model = forms.BooleanField(
        label="modelKey may name any of the usual models", required=False
    )
    allowed_models = LinesField(
        label="Or only these", required=False, help_text="One on each line."
    )

    class Meta:
        model = ModelPolicy
        fields = (*Tier.values, "fallback", "any_model", "allowed_models")
        widgets = dict.fromkeys((*Tier.values, "fallback"), forms.Select)

    def __init__(self, *args: Any, registry: ModelRegistry, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["any_model"] = self.instance.allowed_models is None
        names = {
            model.name: f"{model.name} (the operator's)" if model.on_operator else model.name
            for model in registry.all()
        }
        for field in (*Tier.values, "fallback"):
            stored = getattr(self.instance, field)
            choices = {
                "": "The default",
                **names,
                stored: names.get(stored, stored or "The default"),
            }
            self.fields[field].widget.choices = list(choices.items())

    def clean_allowed_models(self) -> list[str] | None:
        names = self.cleaned_data["allowed_models"]
        if names and self["any_model"].data:
            raise ValidationError("Switch off the choice above, or list none.")
        return None if self["any_model"].data else names
