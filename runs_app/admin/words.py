"""How states, times and money read on the pages."""

from datetime import timedelta

from django.db.models import F

from runs_app.models.usage import PER_USD
from sessions_app.pages.rendering import badge, dollars

IN_DOLLARS = F("cost") / float(PER_USD)

_TONES = {
    "good": ("done", "approved"),
    "warn": ("awaiting_approval", "pending"),
    "bad": ("failed", "rejected"),
    "info": ("queued", "running"),
}


def tone_of(state: str) -> str:
    return next((tone for tone, states in _TONES.items() if state in states), "")


def state_badge(state: str) -> str:
    return badge(state.replace("_", " "), tone_of(state))


def cost(nanos: int) -> str:
    return dollars(nanos / PER_USD)


def duration(span: timedelta) -> str:
    seconds = span.total_seconds()
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
