"""Checking a request for one tool call from outside, which becomes a run with no model."""

from dataclasses import replace

from runs_app.models import Run
from runs_app.repeats import Evidence, fingerprint_of
from runs_app.run_requests import PreparedRun, RunRequest
from sessions_app.auth.callers import Caller
from sessions_app.errors import not_found
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from sessions_app.parts import TextPart
from skills_app.catalog import Catalog
from skills_app.plans import Plan
from skills_app.tools.base import ToolSpec


def asking_for(request: RunRequest, tool: str, input: Json) -> RunRequest:
    """The request for a call. `request` says who the call is for, and needs no parts."""
    return replace(
        request, parts=[TextPart(f"Call the tool {tool}.")], payload={"tool": tool, "input": input}
    )


def prepare_call(caller: Caller, request: RunRequest, catalog: Catalog, plan: Plan) -> PreparedRun:
    """Raises RelayError if the plan has no such tool. A call with a key needs no fingerprint."""
    name, input = request.payload["tool"], request.payload["input"]
    if offer := plan.offers.get(name):
        name, input = offer.spec.name, offer.real_input(input)
    if spec := plan.spec_of(name):  # A client tool is offered too, but Relay cannot call it.
        fingerprint = "" if request.idempotency_key else _fingerprint(caller, request, spec, input)
        evidence = Evidence(fingerprint=fingerprint)
        return PreparedRun(caller, request, catalog, Run.CALL, plan, evidence=evidence)
    refusal = not_found("tool", name)
    # A call that waits can be approved after its tool has left the skill, so it can be joined.
    if tool := catalog.tools.get(name):
        evidence = Evidence(fingerprint=_fingerprint(caller, request, tool.spec, input))
        if Run.objects.filter(fingerprint=evidence.fingerprint, has_waited=True).exists():
            return PreparedRun(
                caller, request, catalog, Run.CALL, plan, refusal=refusal, evidence=evidence
            )
    raise refusal


def default_session(caller: Caller, user_id: str) -> str:
    """The session of a key's calls for one user that name none.

    With a new session for each call, a limit per session would count nothing, and a rule about
    `session.tools` would never see what the agent has read. Nobody can guess the name.
    """
    return f"calls-{fingerprint_of(caller.key_digest, user_id)}"


def _fingerprint(caller: Caller, request: RunRequest, tool: ToolSpec, input: Json) -> str:
    """Without a user's id, only the claims and the tokens tell one user from another."""
    user = request.user_id or sorted(request.user_tokens.items())
    input = tool.without_bound(input)  # Relay ignores those values, so they make no call differ.
    asked = jsontext.canonical([request.skills, tool.name, input, request.claims])
    return fingerprint_of(Run.CALL, caller.app.pk, caller.key_id, request.session, user, asked)
