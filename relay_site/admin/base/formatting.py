"""Formatting JSON, money, token counts and durations for display."""

from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.db.models import F

from runs_app.models.usage import PER_USD
from sessions_app.lib.jsontext import ExactEncoder

MAX_SHOWN = 20_000
IN_DOLLARS = F("cost") / float(PER_USD)


def pretty(value: Any) -> str:
    """JSON for a person to read, truncated if it is very long."""
    encoder = ExactEncoder(indent=2, ensure_ascii=False)
    text = value if isinstance(value, str) else encoder.encode(value)
    rest = len(text) - MAX_SHOWN
    return f"{text[:MAX_SHOWN]}\n… and {rest:,} more characters" if rest > 0 else text


def dollars(amount: float | Decimal) -> str:
    """Cents from $10 up, and four decimals below. A tiny amount gets as many as it needs."""
    exact = Decimal(str(amount))
    places = 2 if exact >= 10 else max(4, 1 - exact.adjusted())
    whole, _, fraction = f"{exact:,.{places}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


def cost(nanos: int) -> str:
    return dollars(nanos / PER_USD)


def tokens_in(usage: Mapping[str, Any]) -> int:
    """All that the model read. The stored `tokens_in` leaves out what went through its cache."""
    return usage["tokens_in"] + usage["cache_read_tokens"] + usage["cache_write_tokens"]


def tokens(usage: Mapping[str, Any]) -> str:
    cached = f" ({usage['cache_read_tokens']:,} cached)" if usage["cache_read_tokens"] else ""
    return f"{tokens_in(usage):,} in{cached}, {usage['tokens_out']:,} out"


def duration(span: timedelta) -> str:
    seconds = span.total_seconds()
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
