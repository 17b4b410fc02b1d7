"""Reading what an MCP client posts, in the versions with a handshake and in those without.

The server keeps nothing about a client, so any process can answer any request. What a client says
of itself in a handshake goes back to it as its session's id.
"""

import base64
import binascii
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_VERSIONS = ("2026-07-28",)
NAMESPACE = "io.modelcontextprotocol/"
TASKS = f"{NAMESPACE}tasks"
MAX_CLIENT_NAME = 100

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS = -32700, -32600, -32601, -32602
INTERNAL_ERROR, HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION = (
    -32603,
    -32020,
    -32021,
    -32022,
)

_VERSION, _CAPABILITIES = f"{NAMESPACE}protocolVersion", f"{NAMESPACE}clientCapabilities"
# The parameter that the header `Mcp-Name` repeats, by method.
_NAMED_BY = {"tools/call": "name"} | dict.fromkeys(
    ("tasks/get", "tasks/update", "tasks/cancel"), "taskId"
)


class RpcError(Exception):
    def __init__(
        self, code: int, message: str, status: int = 200, data: Json | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.error = {"code": code, "message": message} | ({"data": data} if data else {})


class Client(NamedTuple):
    """What a client says of itself. None of it is proof of anything."""

    name: str = ""
    can_ask_user: bool = False
    has_tasks: bool = False

    @classmethod
    def of(cls, info: Any, capabilities: Any) -> "Client":
        info, capabilities = as_object(info), as_object(capabilities)
        name = " ".join(
            part for key in ("name", "version") if isinstance(part := info.get(key), str)
        )
        modes = capabilities.get("elicitation")
        has_forms = isinstance(modes, dict) and ("form" in modes or "url" not in modes)
        has_tasks = TASKS in as_object(capabilities.get("extensions"))
        return cls(name[:MAX_CLIENT_NAME], has_forms, has_tasks)

    def new_session_id(self) -> str:
        content = msgspec.json.encode([secrets.token_hex(12), self.name, self.can_ask_user])
        return base64.urlsafe_b64encode(content).decode()

    @classmethod
    def of_session(cls, id: str) -> "Client":
        try:
            _, name, can_ask_user = msgspec.json.decode(
                base64.urlsafe_b64decode(id), type=tuple[str, str, bool]
            )
        except (ValueError, msgspec.DecodeError):
            raise RpcError(INVALID_REQUEST, "There is no such session.", 404) from None
        return cls(jsontext.clean_text(name[:MAX_CLIENT_NAME]), can_ask_user)


@dataclass(frozen=True, slots=True)
class Message:
    """A request, a notification (it has no id), or a response (it has no method)."""

    id: str | int | None
    method: str
    params: Json  # A response's result is here too.
    client: Client
    is_stateless: bool
    session_id: str = ""

    @property
    def meta(self) -> Json:
        return as_object(self.params.get("_meta"))

    def text(self, name: str) -> str:
        if not isinstance(value := self.params.get(name), str):
            raise RpcError(INVALID_PARAMS, f"The parameter {name} must be a string.")
        return value

    def reply(self, result: Json) -> Json:
        if self.is_stateless:
            result = {"resultType": "complete"} | result
        return {"jsonrpc": "2.0", "id": self.id, "result": result}


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def is_id(value: Any) -> bool:
    return type(value) in (str, int)


def parse(content: bytes) -> Json:
    try:
        body = jsontext.parse(content)
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"This is not valid JSON: {error}.", 400) from None
    if not isinstance(body, dict):
        raise RpcError(INVALID_REQUEST, "Send one JSON-RPC message, and not a batch.", 400)
    return body


def read(body: Json, headers: Mapping[str, str]) -> Message:
    """`headers` are named as in Django's `request.META`."""
    id, method = body.get("id"), body.get("method", "")
    params = body.get("params" if method else "result", {})
    is_response = is_id(id) and ("result" in body or "error" in body)
    if (
        body.get("jsonrpc") != "2.0"
        or not (isinstance(method, str) and isinstance(params, dict) and (method or is_response))
        or ("id" in body and not is_id(id))
    ):
        raise RpcError(INVALID_REQUEST, "This is not a JSON-RPC 2.0 message.", 400)
    meta, version = as_object(params.get("_meta")), headers.get("HTTP_MCP_PROTOCOL_VERSION")
    if _VERSION not in meta and version not in STATELESS_VERSIONS:
        if version not in (None, *HANDSHAKE_VERSIONS) and method != "initialize":
            raise _unsupported(version)
        session_id = "" if method == "initialize" else headers.get("HTTP_MCP_SESSION_ID", "")
        client = Client.of_session(session_id) if session_id else Client()
        return Message(id, method, params, client, False, session_id)
    if method and id is not None:
        _check_stateless(method, params, meta, headers)
    client = Client.of(meta.get(f"{NAMESPACE}clientInfo"), meta.get(_CAPABILITIES))
    return Message(id, method, params, client, True)


def _check_stateless(method: str, params: Json, meta: Json, headers: Mapping[str, str]) -> None:
    version = meta.get(_VERSION)
    if not (isinstance(version, str) and isinstance(meta.get(_CAPABILITIES), dict)):
        raise RpcError(INVALID_PARAMS, f"_meta needs {_VERSION} and {_CAPABILITIES}.", 400)
    repeated = {"MCP-Protocol-Version": version, "Mcp-Method": method}
    if isinstance(name := params.get(_NAMED_BY.get(method, "")), str):
        repeated["Mcp-Name"] = name
    for header, value in repeated.items():
        if _decoded(headers.get(f"HTTP_{header.upper().replace('-', '_')}", "")) != value:
            raise RpcError(HEADER_MISMATCH, f"The header {header} must match the body.", 400)
    if version not in STATELESS_VERSIONS:
        raise _unsupported(version)


def _decoded(header: str) -> str:
    header = header.strip(" \t")
    if header.startswith("=?base64?") and header.endswith("?="):
        with suppress(binascii.Error, ValueError):
            return base64.b64decode(header[9:-2], validate=True).decode()
    return header


def _unsupported(version: str | None) -> RpcError:
    data = {"supported": list(STATELESS_VERSIONS), "requested": version}
    return RpcError(UNSUPPORTED_VERSION, "Relay does not speak this protocol version.", 400, data)
