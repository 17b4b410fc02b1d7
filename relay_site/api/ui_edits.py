"""Telling from a `useChat` request which session it is for, and whether it edits a message."""

from typing import NamedTuple

from runs_app import service
from sessions_app.auth.callers import Caller
from sessions_app.lib.jsontext import Json
from sessions_app.models.keys import digest_of

# assistant-ui makes up the id of each thread. Its older versions send one constant for all.
_LOCAL_THREAD = "__LOCALID_"
_DEFAULT_THREAD = "DEFAULT_THREAD_ID"


class Identity(NamedTuple):
    """These are fields of `RunRequest`."""

    message_key: str = ""
    replaces_message: str = ""


def session_of(caller: Caller, chat_id: str) -> str:
    """An id that assistant-ui made up stands for the session of a token that cannot start one."""
    is_made_up = caller.has_one_session and chat_id.startswith(_LOCAL_THREAD)
    token = caller.token_claims
    return token.session if token and (is_made_up or chat_id == _DEFAULT_THREAD) else chat_id


def identity_of(caller: Caller, body: Json, sent: Json) -> Identity:
    """`body` is the validated form of what was `sent`."""
    if not (id := body["message"].get("id")):
        return Identity()
    # Only assistant-ui's own transport adds both, and it posts the whole chat.
    if body["id"].startswith(_LOCAL_THREAD) and {"tools", "metadata"} <= sent.keys():
        return Identity(_key_of(body["id"], _id_before(caller, body)), id)
    replaces = body.get("trigger") == "regenerate-message" or body.get("messageId") == id
    return Identity(_key_of(id), id if replaces else "")


def _id_before(caller: Caller, body: Json) -> str:
    """assistant-ui gives an edited message a new id, so a message is known by the one before it.

    That is safe because only one page writes to a local thread.
    """
    match body["messages"]:
        case [*_, {"id": str(id)}, _]:
            # The page can switch back to a branch that Relay no longer has in the conversation.
            service.check_not_replaced(caller, id.replace("msg_", "run_"))
            return id
    return ""


def _key_of(*ids: str) -> str:
    return digest_of(repr(ids))[:32]
