"""Checking a request, and choosing its skills and model. Nothing here writes."""

from dataclasses import replace
from typing import Any

from runs_app import call_requests
from runs_app.envelopes import Envelope
from runs_app.events.calls import CallState
from runs_app.models import Run
from runs_app.run_requests import PreparedRun, RunRequest, prepare_run
from runs_app.service.visibility import runs_of
from runs_app.store import sessions
from sessions_app.auth.callers import Caller
from sessions_app.auth.client_tokens import TokenClaims
from sessions_app.errors import RelayError, not_found
from sessions_app.lib.jsontext import Json
from sessions_app.models.keys import digest_of
from sessions_app.parts import Part, TextPart
from skills_app.catalog import catalog_of
from skills_app.plans import Plan, plan_of


def prepare(caller: Caller, request: RunRequest) -> PreparedRun:
    """Check a request, and choose its skills and model. This writes nothing."""
    has_chosen = bool(request.skills)
    if caller.token_claims:
        request = confined(request, caller.token_claims)
    catalog = catalog_of(caller.tenant.pk, caller.tenant.revision)
    try:
        chosen = request if has_chosen else with_default_skills(caller, request)
        # The request stays as it was sent, so that a retry matches it after the default changes.
        return replace(prepare_run(caller, chosen, catalog), request=request)
    except RelayError as refusal:
        if request.idempotency_key:  # It may repeat a request that was valid when first sent.
            return PreparedRun(caller, request, catalog, "", refusal=refusal)
        raise


def with_default_skills(caller: Caller, request: RunRequest) -> RunRequest:
    """Of the session's default skills, a client token gets only those that it was minted for."""
    skills = [] if request.agent else sessions.default_skills(caller, request.session)
    if caller.token_claims:
        skills = [name for name in skills if name in caller.token_claims.skills]
    return replace(request, skills=skills) if skills else request


def plan_for_calls(caller: Caller, skill: str) -> Plan:
    """The tools that the caller may call in this skill."""
    if caller.token_claims:
        confined(RunRequest([], skills=[skill]), caller.token_claims)
    catalog = catalog_of(caller.tenant.pk, caller.tenant.revision)
    return catalog.plan(catalog.skills_for(caller, [skill]))


def prepare_call(caller: Caller, asker: RunRequest, tool: str, input: Json) -> PreparedRun:
    """Check one tool call from outside. `asker` names one skill, and says who the call is for."""
    request = call_requests.asking_for(_in_own_session(caller, asker), tool, input)
    catalog = catalog_of(caller.tenant.pk, caller.tenant.revision)
    try:
        plan = catalog.plan(catalog.skills_for(caller, request.skills))
        return call_requests.prepare_call(caller, request, catalog, plan)
    except RelayError as refusal:
        if request.idempotency_key:  # It may repeat a request that was valid when first sent.
            return PreparedRun(caller, request, catalog, Run.CALL, refusal=refusal)
        raise


def find_call(caller: Caller, asker: RunRequest, run_id: str) -> tuple[Run, CallState] | None:
    """A call that this caller made, for the same user and in the same session and skill."""
    own = _in_own_session(caller, asker)
    runs = runs_of(caller).filter(Run.NEEDS_CALL_SCOPE, key=caller.key_id, is_erased=False)
    runs = runs.filter(session__name=own.session, skill=own.skills[0].partition("@")[0])
    runs = runs.filter(user_id=own.user_id) if own.user_id else runs
    if not (run := runs.filter(pk=run_id).defer(*Run.REQUEST).first()):
        return None
    state = CallState(run.pk)
    state.read([(str(each.seq), each.data) for each in run.events.order_by("seq")])
    return find_call(caller, asker, state.same_as) if state.same_as else (run, state)


def _in_own_session(caller: Caller, asker: RunRequest) -> RunRequest:
    if caller.token_claims:
        return confined(asker, caller.token_claims)
    session = asker.session or call_requests.default_session(caller, asker.user_id)
    return replace(asker, session=session)


def prepare_tool_test(caller: Caller, request: RunRequest) -> PreparedRun:
    """A call of a tool that may be in no skill. The payload has the `tool` and its `input`."""
    catalog = catalog_of(caller.tenant.pk, caller.tenant.revision)
    if not (tool := catalog.tools.get(request.payload["tool"])):
        raise not_found("tool", request.payload["tool"])
    plan = plan_of(caller.tenant.pk, [], [tool.spec])
    return PreparedRun(caller, request, catalog, Run.CALL, plan)


def confined(request: RunRequest, token_claims: TokenClaims) -> RunRequest:
    """The token fills in what is left out, and anything else that is asked for is refused."""
    fixed = {name: getattr(token_claims, name) for name in ("session", "user_id", "agent", "model")}
    if token_claims.all_sessions and request.session:  # Admission checks whose session it is.
        fixed["session"] = request.session
    for name, value in fixed.items():
        if getattr(request, name) not in (None, "", value):
            raise RelayError("forbidden", f"This client token is not for that {name}.")
    if others := set(request.skills).difference(token_claims.skills):
        raise RelayError("forbidden", f"This client token is not for the skill {min(others)}.")
    # These are refused even if they are equal, or the answer would confirm a guess.
    if request.claims or request.user_tokens:
        raise RelayError("forbidden", "A client token's claims and user_tokens cannot be changed.")
    fixed |= {"claims": token_claims.claims, "user_tokens": token_claims.user_tokens}
    # Keys are the app's, so a browser could otherwise take one that another session is to use.
    key = request.idempotency_key and digest_of(
        repr((fixed["session"], token_claims.user_id, request.idempotency_key))
    )
    return replace(
        request, **fixed, skills=request.skills or list(token_claims.skills), idempotency_key=key
    )


def prepare_event(
    caller: Caller,
    agent_id: str,
    envelope: Envelope,
    client_id: str | None,
    files: list[Part],
    **options: Any,
) -> PreparedRun:
    """`options` holds any of `user_id`, `claims`, `user_tokens`, `output_schema` and `replaces`."""
    text = [] if files and envelope.is_blank else [TextPart(envelope.prompt_and_context()[0])]
    request = RunRequest(
        parts=[*files, *text],
        session=envelope.session_name(agent_id, caller.app.name),
        agent=agent_id,
        payload=envelope.for_storage(),
        idempotency_key=client_id and f"client_id:{client_id}",
        **options,
    )
    return prepare(caller, request)
