"""Published prices and context windows, from the genai-prices package."""

import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

from cachetools.func import ttl_cache

from runs_app.providers.base import Price

_RELEASE_DATE = re.compile(r"-\d{4}-?\d\d-?\d\d$")


class Listing(NamedTuple):
    prices: tuple[tuple[int, Price], ...]
    window: int


@ttl_cache(maxsize=1024, ttl=600)
def listing_of(vendor: str, model: str) -> Listing | None:
    from genai_prices.data import providers

    names = {model, _RELEASE_DATE.sub("", model)}
    models = [each for provider in providers if provider.id == vendor for each in provider.models]
    if not (info := next((each for each in models if each.id in names), None)):
        return None
    listed = info.get_prices(datetime.now(UTC))
    rates = [
        listed.input_mtok,
        listed.output_mtok,
        listed.cache_read_mtok or listed.input_mtok,
        listed.cache_write_mtok or listed.input_mtok,
    ]
    starts = sorted({0, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))})
    prices = tuple((start, Price(*(_per_token(rate, start) for rate in rates))) for start in starts)
    return Listing(prices, info.context_window or 100_000)


def _per_token(rate: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    usd_per_million = reached[-1] if reached else getattr(rate, "base", rate)
    return float((usd_per_million or 0) * 1000)
