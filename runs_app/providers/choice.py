"""Which model answers a tenant's turn."""

import functools

from django.conf import settings

from runs_app.providers.anthropic import Anthropic
from runs_app.providers.base import Model
from runs_app.providers.demo import Demo
from runs_app.providers.prices import listing_of
from sessions_app.errors import RelayError
from skills_app.catalog import Catalog
from skills_app.network.guard import operators_session

DEFAULT_TIERS = {
    "fast": "claude-haiku-5-5",
    "balanced": "claude-sonnet-5-6",
    "premium": "claude-opus-5-6",
}
DEMO = Model("demo", Demo())


def choose_model(catalog: Catalog, tier: str, name: str = "") -> Model:
    """The named model or, with no name, the tier's."""
    if provider := operators_provider():
        name = name or DEFAULT_TIERS[tier]
        if listing := listing_of("anthropic", name):
            return Model(name, provider, listing.prices, listing.window, on_operator=True)
    elif not catalog.tenant.is_demo:
        message = "No model provider is set up. The operator can set ANTHROPIC_API_KEY."
        raise RelayError("provider_failure", message)
    elif name in ("", DEMO.name):
        return DEMO
    raise RelayError("unknown_model", f"This tenant has no model named {name!r}.")


@functools.cache
def operators_provider() -> Anthropic | None:
    key = settings.ANTHROPIC_API_KEY
    return Anthropic(key, settings.ANTHROPIC_BASE_URL, operators_session) if key else None
