"""Connect and Disconnect: the authorization-code flow, in which an admin gives consent."""

import hashlib
import secrets
from datetime import timedelta

import msgspec
from django.db import transaction
from django.utils import timezone
from yarl import URL

from sessions_app.database import in_thread
from sessions_app.models import Change
from skills_app.models import Connector, OAuthAttempt, OAuthGrant
from skills_app.network.validators import same_origin
from skills_app.tools.oauth import endpoints
from skills_app.tools.oauth.clients import client_for
from skills_app.tools.oauth.endpoints import Client, OAuthError, Tokens
from skills_app.tools.oauth.grants import lock_unchanged, status_of, tokens_of
from skills_app.tools.oauth.settings import settings_of

CONSENT_TIME = timedelta(minutes=15)
MAX_ATTEMPTS = 20  # for each connector

STALE = (
    "This answer from the authorization server was already used, is too old, or belongs to "
    "another browser. Nothing was changed."
)


async def begin(connector: Connector, browser: str, redirect_uri: str) -> str:
    """The URL at which the admin gives consent. `browser` is the key of their session."""
    from oauthlib.oauth2 import WebApplicationClient  # An idle server need not load it.

    client = await client_for(connector)
    if not client.authorization_url:
        raise OAuthError(
            "The authorization server has no page for consent. Use client credentials."
        )
    if not client.id:
        if not client.registration_url:
            raise OAuthError(
                "The authorization server does not let Relay register itself. Register the "
                "redirect URI there, and enter the client ID in the connector's sign-in settings."
            )
        client = await endpoints.register(connector, client, redirect_uri)
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(64)
    await in_thread(
        _store_attempt, connector, _digest(browser, state), client, verifier, redirect_uri
    )
    query = {
        "response_type": "code",
        "client_id": client.id,
        "redirect_uri": redirect_uri,
        "state": state,
        "code_challenge": WebApplicationClient(client.id).create_code_challenge(verifier, "S256"),
        "code_challenge_method": "S256",
        "scope": client.scope,
        "resource": client.resource,
        "audience": settings_of(connector).audience,
    }
    given = {name: value for name, value in query.items() if value}
    return str(URL(client.authorization_url).update_query(given))


async def finish(connector: Connector, browser: str, answer: dict[str, str], actor: str) -> None:
    """`answer` is the query with which the authorization server sent the admin back."""
    request = await in_thread(_take_attempt, connector, _digest(browser, answer.get("state", "")))
    client = msgspec.convert(request["client"], Client)
    issuer = answer.get("iss", "" if client.sends_issuer else client.issuer)
    if client.issuer and issuer != client.issuer:
        raise OAuthError("The answer came from another authorization server than Relay asked.")
    if answer.get("error") == "access_denied":
        raise OAuthError("Consent was denied, so nothing was changed.")
    if "error" in answer or not answer.get("code"):
        reason = endpoints.explanation(answer) or "it sent no code"
        raise OAuthError(f"The authorization server gave no consent ({reason}).")
    form = {"grant_type": "authorization_code", "code": answer["code"], **request["form"]}
    client, tokens = await endpoints.request_tokens(connector, client, form)
    await in_thread(_store_grant, connector, client, tokens, actor)


async def disconnect(connector: Connector, actor: str) -> None:
    grant = await in_thread(_take_grant, connector, actor)
    if grant and (tokens := tokens_of(grant)):
        await endpoints.revoke(connector, msgspec.convert(grant.client, Client), tokens)


def _digest(browser: str, state: str) -> str:
    return hashlib.sha256(f"{browser} {state}".encode()).hexdigest()


@transaction.atomic
def _store_attempt(
    connector: Connector, digest: str, client: Client, verifier: str, redirect_uri: str
) -> None:
    lock_unchanged(connector)
    grant = OAuthGrant.objects.filter(connector=connector).first()
    before = grant and grant.client
    has_moved = before and not same_origin(before["token_url"], client.token_url)
    if has_moved and settings_of(connector).clientSecret:
        raise OAuthError(
            f"The server now sends Relay to {URL(client.token_url).host}, which would get the "
            "client secret. If that is right, press Disconnect first."
        )
    attempts = connector.oauth_attempts
    oldest = attempts.order_by("-pk").values_list("pk", flat=True)[MAX_ATTEMPTS - 1 :]
    attempts.filter(pk__in=list(oldest)).delete()
    form = {"code_verifier": verifier, "redirect_uri": redirect_uri}
    request = {"client": msgspec.to_builtins(client), "form": form}
    attempts.create(tenant=connector.tenant, digest=digest, request=request)


def _take_attempt(connector: Connector, digest: str) -> dict:
    """Of two requests with the same state, the one that deletes the row goes on."""
    fresh = OAuthAttempt.objects.filter(created_at__gt=timezone.now() - CONSENT_TIME)
    rows = fresh.filter(connector=connector, digest=digest)
    if (attempt := rows.first()) and rows.delete()[0]:
        return attempt.request
    raise OAuthError(STALE)


@transaction.atomic
def _store_grant(connector: Connector, client: Client, tokens: Tokens, actor: str) -> None:
    """The grant gets a new row, so that a renewal of the one before cannot overwrite it."""
    lock_unchanged(connector)
    _drop_grant(connector, "connected", actor)
    OAuthGrant.objects.create(
        tenant=connector.tenant,
        connector=connector,
        binding=connector.oauth_binding,
        **msgspec.to_builtins({"client": client, "tokens": tokens}),
    )


@transaction.atomic
def _take_grant(connector: Connector, actor: str) -> OAuthGrant | None:
    connector.tenant.lock()
    connector.oauth_attempts.all().delete()
    if grant := OAuthGrant.objects.filter(connector=connector).first():
        _drop_grant(connector, "needs_connecting", actor)
        Connector.objects.filter(pk=connector.pk).update(check_passed=None, check_message="")
        connector.check_passed = None
    return grant


def _drop_grant(connector: Connector, next_state: str, actor: str) -> None:
    """MCP sessions go too, since the next consent may come from another account."""
    status = status_of(connector)
    Change.objects.create(
        tenant=connector.tenant,
        actor=actor,
        action=Change.Action.UPDATED,
        kind=str(Connector._meta.verbose_name),
        name=str(connector),
        fields={"oauth": [status and status.state, next_state]},
    )
    OAuthGrant.objects.filter(connector=connector).delete()
    connector.mcp_sessions.all().delete()
