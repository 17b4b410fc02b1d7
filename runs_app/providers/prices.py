"""Published prices and context windows, from the genai-prices package."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

from cachetools.func import lru_cache, ttl_cache

from runs_app.providers.base import Price

_RELEASE_DATE = re.compile(r"-\d{4}-?\d\d-?\d\d$")


class Listing(NamedTuple):
    prices: tuple[tuple[int, Price], ...]
    window: int | None


@lru_cache(1024)
def vendor_at(base_url: str) -> str:
    """Whose price list applies at this address, if anyone's."""
    from genai_prices.data import providers

    return next((each.id for each in providers if re.match(each.api_pattern, base_url)), "")


def published_names(vendor: str) -> list[str]:
    return [name for name, info in _models_of(vendor).items() if _rates(info)]


@ttl_cache(maxsize=1024, ttl=600)
def listing_of(vendor: str, model: str) -> Listing | None:
    models = _models_of(vendor)
    info = models.get(model) or models.get(_RELEASE_DATE.sub("", model))
    if not (info and (rates := _rates(info))):
        return None
    starts = sorted({0, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))})
    prices = tuple((start, Price(*(_per_token(rate, start) for rate in rates))) for start in starts)
    return Listing(prices, info.context_window)


@lru_cache(128)
def _models_of(vendor: str) -> dict[str, Any]:
    from genai_prices.data import providers

    return {model.id: model for each in providers if each.id == vendor for model in each.models}


def _rates(info: Any) -> list[Any]:
    """Empty for a model that is listed with no price by the token, which is not to say free."""
    listed = info.get_prices(datetime.now(UTC))
    if listed.input_mtok is None or listed.output_mtok is None:
        return []
    return [
        listed.input_mtok,
        listed.output_mtok,
        listed.cache_read_mtok or listed.input_mtok,
        listed.cache_write_mtok or listed.input_mtok,
    ]


def _per_token(rate: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    usd_per_million = reached[-1] if reached else getattr(rate, "base", rate)
    return float(usd_per_million * 1000)
