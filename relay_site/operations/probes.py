"""`/health` and `/ready`, for load balancers and orchestrators."""

import asyncio

from django.http import HttpRequest, HttpResponse

from relay_site.api.formats import json_response
from relay_site.runtime import runtime
from relay_site.streams.handoff import Handoff, later
from sessions_app import bulk
from sessions_app.bus import bus
from sessions_app.errors import RelayError
from sessions_app.jsontext import Json

REDIS_SECONDS = 2


def health() -> HttpResponse:
    """The process is alive. This touches nothing else, so an outage restarts no process."""
    return json_response({"status": "ok"})


def ready(request: HttpRequest) -> Handoff:
    if runtime.is_stopping.is_set():
        raise RelayError("unavailable", "This process is stopping.", retry_after=1)
    bulk.select("SELECT 1 FROM sessions_app_installation")
    return later(_ask_redis)


async def _ask_redis() -> Json:
    try:
        await asyncio.wait_for(bus.ping(), REDIS_SECONDS)
    except Exception:
        raise RelayError("unavailable", "Redis is away.", retry_after=2) from None
    return {"status": "ready"}
