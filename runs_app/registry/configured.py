"""A provider as it was set up: how to call it, which models it offers, and at what price."""

import functools
from dataclasses import dataclass, field

from cachetools.func import lru_cache
from django.conf import settings

from runs_app.providers import responses
from runs_app.providers.base import Model, Price, Provider
from runs_app.providers.common.structured_output import DropsRefusedFormat
from runs_app.providers.common.thinking import KeepsThinking
from runs_app.providers.common.validation import Validated
from runs_app.providers.remote import Endpoint, Remote, provider_types, vendor_at
from runs_app.registry import media
from runs_app.registry.prices import (
    Listing,
    is_published_name,
    is_retired,
    listing_of,
    published_names,
)
from skills_app.models.providers import ModelEntry, ModelProvider, parse_entries
from skills_app.network.allowlist import allowlist_of
from skills_app.tools.http import secrets_in

# The name of the provider that ANTHROPIC_API_KEY sets up.
ENVIRONMENT = "operator"
DEFAULT_WINDOW = 32_000
PUBLISHED_WINDOW = 100_000
MAX_TOKENS = 16_000


@dataclass(frozen=True)
class ConfiguredProvider:
    name: str
    kind: type[Remote]
    base_url: str
    provider: Provider
    entries: dict[str, ModelEntry]
    is_operators: bool
    secrets: tuple[str, ...] = field(repr=False)
    provider_id: int | None = None

    @property
    def vendor(self) -> str:
        return vendor_at(self.base_url) or self.kind.vendor

    @property
    def offers_published(self) -> bool:
        """Whether it offers the vendor's published models as well as those that it lists."""
        if responses.deployment_in(self.base_url):  # It runs one model, whichever is asked for.
            return False
        return not self.entries or bool(vendor_at(self.base_url))

    @property
    def names(self) -> list[str]:
        return [*self.entries, *(published_names(self.vendor) if self.offers_published else ())]

    def default_for(self, tier: str) -> str:
        """The tier's default model. At another address than the vendor's, the first listed."""
        usual = self.kind.default_tiers.get(tier, "")
        is_home = self.base_url == self.kind.home_url
        return usual if usual and is_home else next(iter(self.entries), usual)

    def lists(self, name: str) -> bool:
        """Whether this is a model's own name here, as opposed to an alias."""
        return name in self.entries or is_published_name(self.vendor, name)

    def model(self, name: str) -> Model | None:
        """None if the model is retired or has no price, since a budget could not limit its use."""
        if name not in self.entries and (
            not self.offers_published or is_retired(self.vendor, name)
        ):
            return None
        entry, listing = self.entries.get(name) or ModelEntry(name), listing_of(self.vendor, name)
        if not (prices := _prices(entry, listing)):
            return None
        window = entry.context_window or _window(listing)
        images = media.reads_images(name) if entry.reads_images is None else entry.reads_images
        pdfs = images and media.reads_pdfs(name, self.kind.type, self.vendor)
        return Model(
            name=name,
            provider=self.provider,
            prices=prices,
            window=window,
            max_tokens=entry.max_output_tokens or min(window // 4, MAX_TOKENS),
            on_operator=self.is_operators,
            reads_images=images,
            reads_pdfs=pdfs if entry.reads_pdfs is None else entry.reads_pdfs,
            api_name=name,
            server=f"{self.kind.type} {self.base_url}",
            provider_id=self.provider_id,
            secrets=self.secrets,
        )


def _window(listing: Listing | None) -> int:
    return (listing.window or PUBLISHED_WINDOW) if listing else DEFAULT_WINDOW


def _prices(entry: ModelEntry, listing: Listing | None) -> tuple[tuple[int, Price], ...]:
    if entry.input_price is None:
        return listing.prices if listing else ()
    given = (entry.input_price, entry.output_price, entry.cache_read_price, entry.cache_write_price)
    return ((0, Price(*(1000 * (entry.input_price if usd is None else usd) for usd in given))),)


def configured_from(row: ModelProvider) -> ConfiguredProvider:
    kind, is_operators = provider_types()[row.type], row.tenant_id is None
    base_url = row.base_url.rstrip("/") or kind.home_url
    if row.type == "openai" and responses.is_served_at(base_url):
        kind = responses.Responses
    headers = tuple((row.plain_headers | row.headers).items())
    allowlist = allowlist_of(row.tenant) if row.tenant else None
    endpoint = Endpoint(base_url, row.api_key, headers, allowlist, tuple(row.secret_query.items()))
    entries = {each.name: each for each in parse_entries(row.entries)}
    provider = _provider(kind, endpoint)
    secrets = (row.api_key, *secrets_in(row.headers, row.secret_query))
    return ConfiguredProvider(
        row.name, kind, base_url, provider, entries, is_operators, secrets, row.pk
    )


@lru_cache(1024)
def _provider(kind: type[Remote], endpoint: Endpoint) -> Provider:
    remote = kind(endpoint)
    return DropsRefusedFormat(KeepsThinking(Validated(remote), remote))


@functools.cache
def provider_from_environment() -> ConfiguredProvider | None:
    if not settings.ANTHROPIC_API_KEY:
        return None
    kind, base_url = provider_types()["anthropic"], settings.ANTHROPIC_BASE_URL.rstrip("/")
    workspace = settings.ANTHROPIC_WORKSPACE_ID
    headers = (("anthropic-workspace-id", workspace),) if workspace else ()
    provider = _provider(kind, Endpoint(base_url, settings.ANTHROPIC_API_KEY, headers, None))
    return ConfiguredProvider(
        ENVIRONMENT,
        kind,
        base_url,
        provider,
        {},
        is_operators=True,
        secrets=(settings.ANTHROPIC_API_KEY,),
    )
