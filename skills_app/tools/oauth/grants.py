"""Gives each call a current access token, and renews it once however many processes need it.

A process claims a renewal by writing a deadline into the grant's row, and then holds no lock and
no connection while it waits for the server. The others poll the row. A refresh token is therefore
sent once, which matters because servers that rotate them revoke the grant on seeing one twice.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import msgspec
from cachetools import LRUCache
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from sessions_app.database import in_thread, retry_db
from sessions_app.lib.background import spawn
from skills_app.models import Connector, OAuthGrant
from skills_app.tools.base import ToolError
from skills_app.tools.oauth.clients import client_for
from skills_app.tools.oauth.endpoints import Client, OAuthError, Tokens, request_tokens
from skills_app.tools.oauth.settings import settings_of

RENEWAL_SECONDS = 20
# After this long, a claim is taken to belong to a process that has died.
CLAIM = timedelta(seconds=RENEWAL_SECONDS + 5)
POLL_SECONDS = 0.1
TOKENS_REMEMBERED = 8

NOT_CONNECTED = "This connector needs connecting. An admin must press Connect on its page."
EXPIRED = "This connector's authorization has expired. An admin must press Connect on its page."

T = TypeVar("T")

_sent: LRUCache[int, tuple[str, ...]] = LRUCache(10_000)


class Status(NamedTuple):
    state: str  # connected, expired or needs_connecting
    message: str


def status_of(connector: Connector) -> Status | None:
    """None if the connector does not use OAuth."""
    if not connector.oauth_type:
        return None
    grant = OAuthGrant.objects.filter(connector=connector).first() or OAuthGrant()
    tokens, has_user = tokens_of(grant), connector.oauth_type == "oauth"
    if tokens and (tokens.refresh or not has_user or _is_before(tokens.expires_at)):
        return Status("connected", grant.problem)
    if has_user:
        return Status("expired", grant.problem) if grant.pk else Status("needs_connecting", "")
    return Status("needs_connecting", grant.problem)


def tokens_of(grant: OAuthGrant) -> Tokens | None:
    return msgspec.convert(grant.tokens, Tokens | None)


def sent_tokens(connector: Connector) -> tuple[str, ...]:
    """The latest access tokens that this process has sent, to be removed from what comes back."""
    return _sent.get(connector.pk, ())


async def with_token(
    connector: Connector, attempt: Callable[[str], Awaitable[T]], may_repeat: Callable[[], bool]
) -> T:
    """After a 401 the token is renewed, and the attempt is made once more if that is harmless."""
    token = await _access_token(connector)
    try:
        return await attempt(token)
    except ToolError as error:
        if error.output.get("status") != 401:
            raise
        if (renewed := await _access_token(connector, refused=token)) == token:
            raise
        if not may_repeat():
            error.output["note"] = "Relay has renewed its token, and did not send the call again."
            raise
    return await attempt(renewed)


def lock_unchanged(connector: Connector) -> None:
    """Keep the connector's sign-in settings as they are until this transaction ends."""
    connector.tenant.lock()
    stored = Connector.objects.filter(pk=connector.pk).first()
    if not stored or stored.oauth_binding != connector.oauth_binding:
        raise OAuthError("The connector's sign-in settings were changed meanwhile.")


async def _access_token(connector: Connector, refused: str = "") -> str:
    grant = await in_thread(_grant_of, connector)
    tokens = tokens_of(grant)
    if not (tokens and tokens.access != refused and _is_before(tokens.renew_at)):
        if connector.oauth_type != "oauth" or (tokens and tokens.refresh):
            grant = await _renewed(connector, grant)
            tokens = tokens_of(grant)
        # If the renewal failed, a token that has not yet expired still serves.
        is_refused = tokens and tokens.access == refused and grant.problem
        if not tokens or is_refused or not _is_before(tokens.expires_at):
            is_lasting = connector.oauth_type == "oauth" and not (tokens and tokens.refresh)
            problem = f"{EXPIRED} {grant.problem}".strip() if is_lasting else grant.problem
            raise OAuthError(problem or "OAuth failed: the new token has already expired.")
    others = (each for each in sent_tokens(connector) if each != tokens.access)
    _sent[connector.pk] = (tokens.access, *others)[:TOKENS_REMEMBERED]
    return tokens.access


async def _renewed(connector: Connector, seen: OAuthGrant) -> OAuthGrant:
    """The grant after the next attempt to renew it, whichever process makes that."""
    grant = seen
    while grant.pk and (grant.pk, grant.version) == (seen.pk, seen.version):
        if grant.claimed_until and grant.claimed_until > timezone.now():
            await asyncio.sleep(POLL_SECONDS)
        else:  # If the call is cancelled meanwhile, the new refresh token must still be stored.
            await asyncio.shield(spawn(_renew(connector, grant)))
        grant = await in_thread(_grant_of, connector)
    if not grant.pk:
        grant.tokens = msgspec.to_builtins((await _new_tokens(connector, grant))[1])
    return grant


async def _renew(connector: Connector, grant: OAuthGrant) -> None:
    row = OAuthGrant.objects.filter(pk=grant.pk, version=grant.version)
    unclaimed = row.filter(Q(claimed_until=None) | Q(claimed_until__lte=timezone.now()))
    if not await in_thread(lambda: unclaimed.update(claimed_until=timezone.now() + CLAIM)):
        return
    values: dict[str, Any]
    try:
        client, tokens = await asyncio.wait_for(_new_tokens(connector, grant), RENEWAL_SECONDS)
        values = msgspec.to_builtins({"client": client, "tokens": tokens, "problem": ""})
    except TimeoutError:
        values = {"problem": "OAuth failed: the authorization server took too long to answer."}
    except OAuthError as error:
        values = {"problem": str(error)} | ({"tokens": None} if _is_gone(connector, error) else {})
    await retry_db(lambda: row.update(**values, version=F("version") + 1, claimed_until=None))


async def _new_tokens(connector: Connector, grant: OAuthGrant) -> tuple[Client, Tokens]:
    # The stored client is used from the first token on, so a secret keeps going to the same place.
    client = msgspec.convert(grant.client, Client) if grant.client else await client_for(connector)
    if connector.oauth_type == "oauth" and (tokens := tokens_of(grant)):
        form = {"grant_type": "refresh_token", "refresh_token": tokens.refresh}
    else:
        audience = settings_of(connector).audience
        form = {"grant_type": "client_credentials", "scope": client.scope, "audience": audience}
    return await request_tokens(connector, client, form)


def _is_gone(connector: Connector, error: OAuthError) -> bool:
    """A refresh token outlasts a mistyped client secret, which the admin can correct."""
    can_correct = connector.oauth_type == "oauth" and settings_of(connector).clientSecret
    is_client_refused = error.code in ("invalid_client", "unauthorized_client")
    is_grant_refused = error.code in ("invalid_grant", "bad_refresh_token")  # GitHub's word
    return is_grant_refused or (is_client_refused and not can_correct)


def _grant_of(connector: Connector) -> OAuthGrant:
    """It is unsaved if the connector's settings are not the stored ones: not yet, or no longer."""
    grant = OAuthGrant.objects.filter(connector=connector.pk).first()
    if not grant and connector.oauth_type == "client_credentials":
        with suppress(OAuthError), transaction.atomic():
            lock_unchanged(connector)
            values = {"tenant": connector.tenant, "binding": connector.oauth_binding}
            grant, _ = OAuthGrant.objects.get_or_create(values, connector=connector)
    if grant and grant.binding == connector.oauth_binding:
        return grant
    if connector.oauth_type == "oauth":
        raise OAuthError(NOT_CONNECTED)
    return OAuthGrant()


def _is_before(moment: float | None) -> bool:
    return moment is None or time.time() < moment
