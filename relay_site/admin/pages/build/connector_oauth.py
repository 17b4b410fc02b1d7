"""A connector's Connect and Disconnect buttons, and the page to which consent leads back."""

from collections.abc import Awaitable, Callable
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from relay_site.admin.base.access import access_of
from relay_site.admin.base.registry import row_page
from relay_site.admin.base.rendering import badge, origin_of, render_page, url_of
from sessions_app.lib.suspension import result_of
from skills_app.configuration import discovery
from skills_app.models import Connector
from skills_app.tools.oauth import connecting
from skills_app.tools.oauth.endpoints import OAuthError
from skills_app.tools.oauth.grants import status_of

_TONES = {"connected": "good", "expired": "bad", "needs_connecting": "warn"}


def oauth_card(request: HttpRequest, connector: Connector) -> dict[str, Any] | None:
    if not (status := status_of(connector)):
        return None
    return status._asdict() | {
        "badge": badge(status.state.replace("_", " ").capitalize(), _TONES[status.state]),
        "redirect_uri": _redirect_uri(request, connector) if _needs_consent(connector) else "",
    }


def _needs_consent(connector: Connector) -> bool:
    return connector.oauth_type == "oauth"


def _redirect_uri(request: HttpRequest, connector: Connector) -> str:
    """Each connector has its own, so that one's server cannot be handed another's code."""
    return origin_of(request) + url_of(connector, "callback")


@row_page(Connector, "connect", writes=True, when=_needs_consent)
def connect(request: HttpRequest, connector: Connector) -> HttpResponse:
    browser, back = request.session.session_key or "", _redirect_uri(request, connector)
    actor = access_of(request).actor
    match request.POST.get("action"):
        case "connect":
            if url := _outcome(
                request, connector, lambda: connecting.begin(connector, browser, back)
            ):
                # The Content-Security-Policy keeps a form from redirecting to another site.
                title, template = f"Connecting {connector}", "admin/build/connector_consent.html"
                response = render_page(request, template, title, connector, url=url)
                response["Refresh"] = f"0; url={url}"
                return response
        case "disconnect":
            _outcome(request, connector, lambda: connecting.disconnect(connector, actor))
            messages.success(request, "Disconnected. Relay has deleted its tokens.")
    return redirect(url_of(connector, "tools"))


@row_page(Connector, "callback", writes=True, when=_needs_consent)
def callback(request: HttpRequest, connector: Connector) -> HttpResponse:
    browser, actor = request.session.session_key or "", access_of(request).actor
    answer: Any = request.GET.dict()

    async def work() -> bool:
        await connecting.finish(connector, browser, answer, actor)
        await discovery.refresh_or_test(connector, actor=actor)
        return True

    if _outcome(request, connector, work):
        messages.success(request, "Connected.")
    return redirect(url_of(connector, "tools"))


def _outcome(request: HttpRequest, connector: Connector, work: Callable[[], Awaitable[Any]]) -> Any:
    """The work's result, or None once its error has been put on the next page."""
    connector.tenant  # noqa: B018 (load it now, because the event loop cannot query)

    async def caught() -> Any:
        try:
            return await work()
        except OAuthError as error:
            return error

    if isinstance(result := result_of(("oauth", connector.pk), caught), OAuthError):
        messages.error(request, str(result))
        return None
    return result
