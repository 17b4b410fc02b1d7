"""Asking the end user to confirm a call through MCP's elicitation.

The question carries a signed ticket, which names the call and the input that was shown. It travels
in the protocol's envelope, where the model neither reads nor writes.
"""

from contextlib import suppress
from typing import Any

from django.core.signing import BadSignature, Signer

from relay_site.streams.mcp.messages import INVALID_PARAMS, Message, RpcError, as_object
from runs_app import service
from runs_app.events.calls import CallState
from runs_app.models import Approval, Need
from sessions_app.auth.callers import Caller
from sessions_app.errors import RelayError
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json

KEY = "confirm"
# The form has a field, because some clients accept an empty form without showing it.
_FORM = {
    "type": "object",
    "properties": {KEY: {"type": "boolean", "title": "Yes, do this"}},
    "required": [KEY],
}


def is_due(state: CallState, message: Message) -> bool:
    return message.client.can_ask_user and state.needs[:1] == [Need.CONFIRM]


def ask(state: CallState) -> Json:
    """Invisible characters in the input are escaped, so that the user sees all that it holds."""
    shown = "".join(
        each if each.isprintable() or each == "\n" else ascii(each)[1:-1]
        for each in jsontext.indented(state.input)
    )
    text = f"The agent wants to call {state.name} with this input:\n\n{shown}"
    return {"method": "elicitation/create", "params": {"message": text, "requestedSchema": _FORM}}


def ticket(state: CallState, caller: Caller) -> str:
    named = [state.run_id, state.tool_call_id, Approval.digest_of(state.input), state.asked_at]
    return _signer(caller).sign_object(named)


def answer(ticket: Any, response: Any, caller: Caller) -> tuple[str, bool]:
    """Store the user's answer. Returns the run's id, and whether they gave an answer at all."""
    try:
        run_id, call_id, digest, _ = _signer(caller).unsign_object(str(ticket))
    except BadSignature:
        raise RpcError(INVALID_PARAMS, "Relay did not ask this caller that question.") from None
    response = as_object(response)
    if response.get("action") not in ("accept", "decline"):
        return run_id, False
    accepts = response["action"] == "accept" and as_object(response.get("content")).get(KEY, True)
    decision = service.Decision.by(
        caller,
        need=Need.CONFIRM,
        approve=accepts is True,
        tool_call_id=call_id,
        input_digest=digest,
    )
    with suppress(RelayError):  # It was answered, edited or ended since. The call's state says so.
        service.decide_as(caller, run_id, decision)
    return run_id, True


def _signer(caller: Caller) -> Signer:
    session = caller.token_claims.session if caller.token_claims else ""
    return Signer(salt=f"relay.mcp.confirm:{caller.key_id}:{session}")
