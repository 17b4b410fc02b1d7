"""Which web pages may call the API: those whose origin the caller's app lists."""

from contextlib import suppress
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from sessions_app.database import DB_UNAVAILABLE, in_thread
from sessions_app.errors import RelayError
from sessions_app.models import App
from sessions_app.origins import is_origin

EXPOSED = "X-Request-Id, X-Run-Id, Retry-After, X-Should-Retry, Mcp-Session-Id"
PREFLIGHT_SECONDS = 7200


def is_preflight(request: HttpRequest) -> bool:
    return request.method == "OPTIONS" and "HTTP_ACCESS_CONTROL_REQUEST_METHOD" in request.META


def preflight(request: Any) -> HttpResponse:
    """Answer a CORS preflight.

    A preflight carries no key, so it passes if any app lists the origin. `check` later tests the
    real request against its own app.
    """
    origin = request.META.get("HTTP_ORIGIN", "")
    request.scope["origin_is_listed"] = is_listed = _any_app_lists(origin)
    if not is_listed:
        raise RelayError("forbidden", "Add this page's origin to its app's allowed_origins.")
    headers = {
        "Access-Control-Allow-Methods": "GET, POST, PUT, PATCH, DELETE",
        "Access-Control-Allow-Headers": request.META.get("HTTP_ACCESS_CONTROL_REQUEST_HEADERS", ""),
        "Access-Control-Max-Age": PREFLIGHT_SECONDS,
    }
    return HttpResponse(status=204, headers=headers)


def check(request: Any, app: App) -> None:
    """Refuse an unlisted origin before the view runs, since hiding the reply would undo nothing."""
    if (origin := request.META.get("HTTP_ORIGIN")) is None:
        return
    request.scope["origin_is_listed"] = is_listed = origin in app.allowed_origins
    if not (is_listed or _is_own(request, origin)):
        raise RelayError("forbidden", f"The app {app} does not list {origin!r} in allowed_origins.")


async def share(scope: dict[str, Any], response: HttpResponseBase) -> None:
    """Add the headers that let a listed page read the response, even a 401 for an expired token."""
    if not (origin := dict(scope["headers"]).get(b"origin", b"").decode("latin-1")):
        return
    response["Vary"] = "Origin"
    if "origin_is_listed" not in scope:
        with suppress(*DB_UNAVAILABLE):
            scope["origin_is_listed"] = await in_thread(_any_app_lists, origin)
    if scope.get("origin_is_listed"):
        response["Access-Control-Allow-Origin"] = origin
        response["Access-Control-Expose-Headers"] = EXPOSED


def _any_app_lists(origin: str) -> bool:
    return (
        is_origin(origin) and App.objects.filter(allowed_origins__contains=f'"{origin}"').exists()
    )


def _is_own(request: HttpRequest, origin: str) -> bool:
    """Whether the page has Relay's own origin, as /docs or a page behind the same proxy does."""
    return (
        request.META.get("HTTP_SEC_FETCH_SITE") == "same-origin"
        or origin.partition("://")[2] == request.META.get("HTTP_HOST")
        or origin == settings.RELAY_PUBLIC_URL
    )
