"""Creating client tokens."""

import time

import msgspec

from runs_app.run_requests import RunRequest, prepare_run
from runs_app.service.conversations import open_session
from runs_app.service.preparing import with_default_skills
from sessions_app.auth.callers import Caller
from sessions_app.auth.client_tokens import TokenClaims, seal
from sessions_app.errors import invalid
from sessions_app.lib.ids import new_id
from skills_app.catalog import catalog_of


def mint(
    caller: Caller,
    request: RunRequest,
    scopes: list[str],
    seconds: int,
    *,
    all_sessions: bool = False,
) -> tuple[str, TokenClaims]:
    """Make a client token for what the caller could ask itself, and open its session."""
    for scope in scopes:
        caller.require(scope)
    catalog = catalog_of(caller.tenant.pk, caller.tenant.revision)
    if all_sessions and not request.user_id:
        raise invalid(
            "user_id", "A token with all_sessions needs the user whose sessions they are."
        )
    chosen = request if request.skills else with_default_skills(caller, request)
    if "chat" in scopes or request.agent:
        plan = prepare_run(caller, chosen, catalog).plan
    else:  # Its bearer needs no model.
        plan = catalog.plan(catalog.skills_for(caller, chosen.skills))
    token_claims = TokenClaims(
        key_digest=caller.key_digest,
        expires_at=round(time.time()) + seconds,
        scopes=frozenset(scopes),
        session=request.session or new_id("ses"),
        user_id=request.user_id,
        skills=tuple(dict.fromkeys(request.skills or plan.skills))
        if plan and not request.agent
        else (),
        agent=request.agent,
        model=request.model,
        claims=request.claims,
        user_tokens=request.user_tokens,
        all_sessions=all_sessions,
    )
    seal(token_claims)  # This refuses a token that is too long before its session is opened.
    caller.app.note("has_minted_tokens")
    if request.session or not all_sessions:  # Each token would add an empty chat to the list.
        session, _ = open_session(caller, token_claims.session, request.user_id)
        token_claims = msgspec.structs.replace(token_claims, user_id=session.user_id)
    return seal(token_claims), token_claims
