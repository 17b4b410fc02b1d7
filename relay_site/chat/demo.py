"""The page that `serve --demo` prints, where a visitor chats as the demo's user ada.

Its address holds a secret, because a token spends the tenant's budget on whatever model is set.
"""

import os

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from relay_site.api.client_tokens import DEFAULT_SECONDS, token_response
from runs_app import service
from sessions_app.auth.callers import holder_of
from sessions_app.errors import RelayError
from sessions_app.models import ApiKey
from skills_app.demo.models import DEFAULT_OWNER

# `serve --demo` puts the secret in the environment, so that worker processes inherit it.
SECRET = "RELAY_DEMO_PAGE"
KEY_NAME = "demo-chat"
SKILL = "financial-advisor"
# The strictest policy under which the element works.
POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; img-src 'self'; "
    "font-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types dompurify"
)


def _check(secret: str) -> None:
    if not (expected := os.environ.get(SECRET)):
        raise Http404
    if not constant_time_compare(secret, expected):
        raise RelayError("forbidden", "Open the whole address that Relay printed as it started.")


@never_cache
@require_safe
def page(request: HttpRequest, secret: str = "") -> HttpResponse:
    _check(secret)
    response = render(request, "chat/demo.html")
    response["Content-Security-Policy"] = POLICY
    return response


@csrf_exempt  # It reads no cookie, and another site does not know the secret.
@require_POST
def token(request: HttpRequest, secret: str) -> HttpResponse:
    """Nothing in the request chooses the token's user, skill or scope."""
    _check(secret)
    keys = ApiKey.objects.filter(tenant__is_demo=True, name=KEY_NAME, revoked_at=None)
    caller = holder_of(keys.values_list("digest", flat=True).first() or "")
    asked = service.RunRequest([], skills=[SKILL], user_id=DEFAULT_OWNER)
    return token_response(
        *service.mint(caller, asked, ["chat"], DEFAULT_SECONDS, all_sessions=True)
    )
