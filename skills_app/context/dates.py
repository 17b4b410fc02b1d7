"""Telling the model today's date, in the end user's time zone or else in the tenant's."""

import re
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

import msgspec

from sessions_app.lib import clock
from skills_app.context.markers import framed

_SOURCE = "current_date"
_ZONE = re.compile(r"time zone (\S+)")
_OPENING, _, _CLOSING = framed(_SOURCE, "|").partition("|")


class _Profile(msgspec.Struct):
    """The usual names for a time zone. OpenID Connect's is `zoneinfo`."""

    time_zone: object = None
    timezone: object = None
    timeZone: object = None
    zoneinfo: object = None


def date_context(tenant_zone: str, profile: str) -> str:
    """`profile` is JSON text, or empty. The time is left out, so the result is the same all day."""
    users = msgspec.structs.astuple(msgspec.json.decode(profile, type=_Profile)) if profile else ()
    return _today_in(*users, tenant_zone)


def today_after(date: str) -> str:
    """Today's date, in the time zone of a date that `date_context` gave earlier."""
    found = _ZONE.search(date)
    return _today_in(found[1]) if found else ""


def _today_in(*zone_names: object) -> str:
    zone = next(filter(None, map(_zone_named, zone_names)), UTC)
    now = clock.now().astimezone(zone)
    return framed(_SOURCE, f"It is {now:%A, %Y-%m-%d}, in the time zone {zone} (UTC{now:%z}).")


def date_in(context: str) -> str:
    """The date that a message's context starts with, if it has one."""
    return "".join(context.partition(_CLOSING)[:2]) if context.startswith(_OPENING) else ""


def _zone_named(name: object) -> tzinfo | None:
    try:
        return ZoneInfo(name) if isinstance(name, str) and len(name) < 64 else None
    except (KeyError, ValueError, OSError):
        return None
