"""What the document holds. To add a kind of row, add its section to `SECTIONS`."""

from typing import Any

from django.core.exceptions import ValidationError

from relay_site.api.as_code.discovered_tools import DiscoveredTools
from relay_site.api.as_code.sections import Entry, Key, Section
from relay_site.api.as_code.skills import Skills
from relay_site.api.as_code.specs import SpecField, spec_of
from relay_site.api.configuration import (
    agents,
    apps,
    connectors,
    embeddings,
    eval_suites,
    providers,
    reviewer_groups,
    tenant,
    tools,
    transcription,
    webhooks,
)
from runs_app.models import EvalSuite
from sessions_app.auth.callers import Caller
from sessions_app.lib.jsontext import Json
from sessions_app.models import App, Tenant
from skills_app.models import Connector, ModelPolicy


class Apps(Section):
    key, routes, is_pruned_last = "apps", apps.Apps, True

    def why_kept(self, row: App) -> str:
        return "it has had a key, and keys are not in the document" if row.keys.exists() else ""


class ReviewerGroups(Section):
    key, routes, is_pruned_last = "reviewer_groups", reviewer_groups.ReviewerGroups, True


class Providers(Section):
    key, routes = "providers", providers.Providers

    def stored(self) -> dict[Key, Entry]:
        """They are in the order of their creation, since the first one serves an empty tier."""
        return dict(sorted(super().stored().items(), key=lambda each: each[1].row.pk))


class _AlwaysThere(Section):
    """Settings that every tenant has, so `prune` gives them their defaults."""

    is_single = True

    def reset(self, entry: Entry) -> Json:
        return {}

    @property
    def noun(self) -> str:
        return self.key


class ModelPolicySection(_AlwaysThere):
    key, serializer_class = "model_policy", providers.ModelPolicySerializer

    def rows(self) -> list[Any]:
        return [ModelPolicy.of(self.tenant)]


class Settings(_AlwaysThere):
    key, serializer_class = "settings", tenant.SettingsSerializer

    def rows(self) -> list[Any]:
        return [Tenant.objects.get(pk=self.tenant.pk)]


class EmbeddingEndpoint(Section):
    key, routes, is_single = "embedding_endpoint", embeddings.EmbeddingEndpoints, True


class TranscriptionEndpoint(Section):
    key, routes, is_single = "transcription_endpoint", transcription.TranscriptionEndpoints, True


class Connectors(Section):
    """An uploaded spec is not stored, so the operations that were read from it are exported."""

    key, routes = "connectors", connectors.Connectors

    def __init__(self, caller: Caller, secrets: dict[str, str]) -> None:
        super().__init__(caller, secrets)
        self.serializer.fields["spec"] = SpecField(required=False, write_only=True)

    def entry_of(self, row: Connector) -> Entry:
        entry = super().entry_of(row)
        entry.fields["spec"] = vars(row)["spec"] if "spec" in vars(row) else spec_of(row)
        return entry

    def build(self, values: Json, stored: Entry | None) -> Entry:
        if values.get("spec") and (values["type"] != "http" or values["config"].get("openApiUrl")):
            raise ValidationError({"spec": "Only an http connector with no openApiUrl has a spec."})
        return super().build({"spec": None} | values, stored)


class Tools(Section):
    key, routes = "tools", tools.Tools


class Agents(Section):
    key, routes = "agents", agents.Agents


class EvalSuites(Section):
    """The cases that were made from runs hold end users' content, so the document has none."""

    key, routes = "evals", eval_suites.EvalSuites

    def why_kept(self, row: EvalSuite) -> str:
        reason = "it has cases that were made from runs, and those are not in the document"
        return reason if row.recorded.exists() else ""


class Webhooks(Section):
    key, routes = "webhooks", webhooks.Webhooks


class IdentityProvider(Section):
    key, routes = "identity_provider", tenant.IdentityProviders
    is_single = is_pruned_last = True


class GroupMappings(Section):
    key, routes, named_by = "group_mappings", tenant.GroupMappings, ("group", "reviewer_group")


# They are saved in this order, so a section comes after those whose rows it refers to.
SECTIONS: list[type[Section]] = [
    Apps,
    ReviewerGroups,
    Providers,
    ModelPolicySection,
    EmbeddingEndpoint,
    TranscriptionEndpoint,
    Connectors,
    Tools,
    DiscoveredTools,
    Skills,
    Agents,
    EvalSuites,
    Webhooks,
    IdentityProvider,
    GroupMappings,
    Settings,
]
