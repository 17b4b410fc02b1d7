"""Picks the model for a turn. This makes no database query, so it may run on the event loop."""

from weakref import WeakKeyDictionary

from runs_app.providers.base import Model
from runs_app.providers.demo import Demo
from runs_app.registry.tenant_models import ModelRegistry
from sessions_app.errors import RelayError
from skills_app.catalog import Catalog

DEMO = Model("demo", Demo(), reads_images=True, reads_pdfs=True)
NO_PROVIDER = (
    "No model provider is set up. Add one in the admin or at /v1/providers, "
    "or have the operator set ANTHROPIC_API_KEY."
)

_registries: WeakKeyDictionary[Catalog, ModelRegistry] = WeakKeyDictionary()


def choose_model(catalog: Catalog, tier: str, name: str = "") -> Model:
    """For a new run: the named model if the tenant allows it or, with no name, the tier's."""
    registry = _registry_of(catalog)
    model = model_named(catalog, name or registry.name_for(tier))
    if name and model is not DEMO and not registry.allows(model):
        raise RelayError("unknown_model", f"This tenant does not let modelKey name {name!r}.")
    return model


def model_named(catalog: Catalog, name: str) -> Model:
    registry = _registry_of(catalog)
    if model := registry.find(name):
        return model
    if registry.is_empty and not catalog.tenant.is_demo:
        raise RelayError("provider_failure", NO_PROVIDER)
    if registry.is_empty and name in ("", DEMO.name):
        return DEMO
    raise RelayError("unknown_model", f"This tenant has no model named {name!r} with a price.")


def find_model(catalog: Catalog, name: str) -> Model | None:
    return _registry_of(catalog).find(name)


def fallback_for(catalog: Catalog, model: Model) -> Model | None:
    registry = _registry_of(catalog)
    fallback = registry.find(registry.fallback) if registry.fallback else None
    return None if fallback == model else fallback


def _registry_of(catalog: Catalog) -> ModelRegistry:
    if not (registry := _registries.get(catalog)):
        registry = _registries[catalog] = ModelRegistry(catalog.providers, catalog.model_policies)
    return registry
