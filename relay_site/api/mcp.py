"""`/v1/mcp/{skill}`: a skill's tools as an MCP server, over streamable HTTP."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpResponse
from django.http.request import validate_host
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework.request import Request

from relay_site.api.base import View
from relay_site.api.messages import MAX_IDEMPOTENCY_KEY
from relay_site.api.openapi.annotations import EVENT_STREAM
from relay_site.http.handoff import Handoff
from relay_site.streams.mcp import confirmations, messages, results
from relay_site.streams.mcp.calls import McpCall, TaskOutcome, cancel_topic, json_reply
from relay_site.streams.mcp.messages import Message, RpcError
from runs_app import service
from runs_app.events.calls import CallState
from runs_app.models import Run
from sessions_app.errors import RelayError, invalid
from sessions_app.lib import jsontext
from sessions_app.lib.bus import bus
from sessions_app.lib.jsontext import Json
from sessions_app.models.sessions import MAX_NAME_LENGTH

# The TypeScript SDK gives up on a request after 60 seconds, even if it gets progress.
WAIT_SECONDS = 50
MAX_WAIT_SECONDS = 3600
MAX_ANSWERS = 4  # A task has one question open at a time.
IDEMPOTENCY_KEY = "relay/idempotency-key"  # in a call's `_meta`
INSTRUCTIONS = (
    "Some calls need a person's approval. If a result says that a call is pending, it has not "
    "finished: call the tool again later with exactly the same arguments to get its outcome."
)
HEADERS = {
    "Relay-User-Id": "The end user. A client token has its own.",
    "Relay-Session-Id": "Default: one session for all of this key's calls for this user.",
    "Relay-Claims": "The user's `claims`, as JSON.",
    "Relay-User-Tokens": "The user's `user_tokens`, as JSON.",
    "Prefer": f"`wait=N`: how many seconds a call may wait. Default: {WAIT_SECONDS}.",
}

_WAIT = re.compile(r"\bwait=([0-9]{1,9})\b")
_SERVER = {"name": "relay", "version": "v1"}
_REFUSAL = OpenApiResponse(OpenApiTypes.OBJECT, "A JSON-RPC error, or one of Relay's own.")
_NOT_CACHED = {"ttlMs": 0, "cacheScope": "private"}


class McpServer(View):
    scopes = ("call",)
    open_to_tokens = ("GET", "POST", "DELETE")  # Only POST is served, and the others get a 405.
    message: Message

    @extend_schema(
        operation_id="sendMcpMessage",
        summary="Send a message to the skill's MCP server",
        tags=["calls"],
        parameters=[
            OpenApiParameter(name, location="header", description=text)
            for name, text in HEADERS.items()
        ],
        request=OpenApiTypes.OBJECT,
        responses={
            200: OpenApiTypes.OBJECT,
            202: None,
            400: _REFUSAL,
            404: _REFUSAL,
            **EVENT_STREAM,
        },
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        self._check_origin()
        body: Json = {}
        try:
            body = messages.parse(request.body)
            self.message = messages.read(body, request.META)
            self._plan = service.plan_for_calls(self.caller, self.id)
            answer = self._answer()
        except RpcError as failure:
            asked = body["id"] if messages.is_id(body.get("id")) else None
            reply = {"jsonrpc": "2.0", "id": asked, "error": failure.error}
            return json_reply(reply, failure.status)
        return json_reply(self.message.reply(answer)) if isinstance(answer, dict) else answer

    def _check_origin(self) -> None:
        """A page that has rebound its name to Relay's address seems to have Relay's own origin."""
        origin = self.request.META.get("HTTP_ORIGIN")
        if origin is not None and origin not in self.caller.app.allowed_origins:
            host = urlsplit(origin).hostname or ""
            if not validate_host(f"[{host}]" if ":" in host else host, settings.ALLOWED_HOSTS):
                raise RelayError(
                    "forbidden", f"The app does not list {origin!r} in allowed_origins."
                )

    def _answer(self) -> Json | HttpResponse:
        message = self.message
        if message.id is None or not message.method:
            self._take_notice()
            return HttpResponse(status=202)
        methods = _STATELESS if message.is_stateless else _WITH_HANDSHAKE
        if not (method := methods.get(message.method)):
            status = 404 if message.is_stateless else 200
            raise RpcError(messages.METHOD_NOT_FOUND, "This server has only tools.", status)
        return method(self)

    def _take_notice(self) -> None:
        message = self.message
        if not message.method:
            confirmations.answer(message.id, message.params, self.caller)
        elif message.method == "notifications/cancelled" and message.session_id:
            request_id = message.params.get("requestId")
            bus.publish_on_commit(cancel_topic(self.caller, message.session_id, request_id))

    def initialize(self) -> HttpResponse:
        params, versions = self.message.params, messages.HANDSHAKE_VERSIONS
        asked = self.message.text("protocolVersion")
        tasks: Json = {"cancel": {}, "requests": {"tools": {"call": {}}}}
        result = {
            "protocolVersion": asked if asked in versions else versions[-1],
            "capabilities": {"tools": {}, "tasks": tasks},
            "serverInfo": _SERVER,
            "instructions": INSTRUCTIONS,
        }
        client = messages.Client.of(params.get("clientInfo"), params.get("capabilities"))
        response = json_reply(self.message.reply(result))
        response["Mcp-Session-Id"] = client.new_session_id()
        return response

    def discover(self) -> Json:
        return _NOT_CACHED | {
            "supportedVersions": list(messages.STATELESS_VERSIONS),
            "capabilities": {"tools": {}, "extensions": {messages.TASKS: {}}},
            "instructions": INSTRUCTIONS,
            "_meta": {f"{messages.NAMESPACE}serverInfo": _SERVER},
        }

    def list_tools(self) -> Json:
        tools = {"tools": results.tools_of(self._plan, self.message)}
        return tools | _NOT_CACHED if self.message.is_stateless else tools

    def call_tool(self) -> Handoff:
        message = self.message
        name, input = message.text("name"), message.params.get("arguments")
        if not isinstance(input, dict | None):
            raise RpcError(messages.INVALID_PARAMS, "The arguments must be an object.")
        if message.is_stateless and "requestState" in message.params:
            response = messages.as_object(message.params.get("inputResponses")).get(
                confirmations.KEY
            )
            ticket = message.params["requestState"]
            run_id, is_answered = confirmations.answer(ticket, response, self.caller)
            run = self._find(run_id)[0]
            if is_answered or response is None:
                return self._follow(run)
            return self._follow(run, wait_s=0, asks_user=False)  # The user closed the question.
        try:
            prepared = service.prepare_call(self.caller, self._asker(), name, input or {})
        except RelayError as error:
            if error.code != "tool_not_found":
                raise
            raise RpcError(messages.INVALID_PARAMS, error.message) from None
        return self._follow(replace(prepared, client_name=message.client.name))

    def get_task(self) -> Json | Handoff:
        run, state = self._task()
        shown = results.current_task(run, state, self.message, self.caller)
        return Handoff(TaskOutcome(run, self.message.reply(shown))) if "result" in shown else shown

    def update_task(self) -> Json:
        self._task()
        responses = messages.as_object(self.message.params.get("inputResponses"))
        for ticket, response in list(responses.items())[:MAX_ANSWERS]:
            with suppress(RpcError):  # The protocol has answers to unknown questions ignored.
                confirmations.answer(ticket, response, self.caller)
        return {}

    def cancel_task(self) -> Json:
        run, state = self._task()
        if state.is_final and not self.message.is_stateless:
            raise RpcError(messages.INVALID_PARAMS, "The task has already ended.")
        service.cancel(run.tenant_id, run.pk)
        if self.message.is_stateless:
            return {}
        return results.current_task(*self._task(), self.message, self.caller)

    def wait_for_task(self) -> Handoff:
        return self._follow(self._task()[0], wait_s=math.inf)

    def _follow(self, call: service.PreparedRun | Run, **options: Any) -> Handoff:
        headers = self.request.META
        asked = _WAIT.search(headers.get("HTTP_PREFER", ""))
        options.setdefault(
            "wait_s", min(int(asked[1]), MAX_WAIT_SECONDS) if asked else WAIT_SECONDS
        )
        streams = "text/event-stream" in headers.get("HTTP_ACCEPT", "")
        return Handoff(McpCall(self.caller, call, self.message, streams=streams, **options))

    def _task(self) -> tuple[Run, CallState]:
        if self.message.is_stateless and not self.message.client.has_tasks:
            needed: Json = {"requiredCapabilities": {"extensions": {messages.TASKS: {}}}}
            raise RpcError(messages.MISSING_CAPABILITY, "Declare the tasks extension.", 400, needed)
        return self._find(self.message.text("taskId"))

    def _find(self, run_id: str) -> tuple[Run, CallState]:
        if not (found := service.find_call(self.caller, self._asker(), run_id)):
            raise RpcError(messages.INVALID_PARAMS, "There is no such call.")
        return found

    def _asker(self) -> service.RunRequest:
        """Who the call is for. The backend says that in headers, which the model cannot set."""
        key = self.message.meta.get(IDEMPOTENCY_KEY) or self._header("Idempotency-Key") or None
        if key and not (isinstance(key, str) and len(key) <= MAX_IDEMPOTENCY_KEY):
            raise invalid(
                IDEMPOTENCY_KEY, f"It is a text of up to {MAX_IDEMPOTENCY_KEY} characters."
            )
        return service.RunRequest(
            parts=[],
            skills=[self.id],
            session=self._name("Relay-Session-Id") or None,
            user_id=self._name("Relay-User-Id"),
            claims=self._json("Relay-Claims"),
            user_tokens=self._json("Relay-User-Tokens"),
            idempotency_key=key,
        )

    def _header(self, name: str) -> str:
        value = self.request._request.META.get(f"HTTP_{name.upper().replace('-', '_')}", "")
        try:
            return value.encode("latin-1").decode()
        except UnicodeError:
            raise invalid(name, "This is not UTF-8.") from None

    def _name(self, header: str) -> str:
        if len(name := self._header(header)) > MAX_NAME_LENGTH:
            raise invalid(header, f"It has at most {MAX_NAME_LENGTH} characters.")
        return name

    def _json(self, header: str) -> Any:
        try:
            return jsontext.parse(text) if (text := self._header(header)) else {}
        except ValueError:
            raise invalid(header, "This is not valid JSON.") from None


_Method = Callable[[McpServer], Json | HttpResponse]
_SHARED: dict[str, _Method] = {
    "tools/list": McpServer.list_tools,
    "tools/call": McpServer.call_tool,
    "tasks/get": McpServer.get_task,
    "tasks/cancel": McpServer.cancel_task,
}
_STATELESS: dict[str, _Method] = {
    **_SHARED,
    "server/discover": McpServer.discover,
    "tasks/update": McpServer.update_task,
}
_WITH_HANDSHAKE: dict[str, _Method] = {
    **_SHARED,
    "initialize": McpServer.initialize,
    "ping": lambda _: {},
    "tasks/result": McpServer.wait_for_task,
}
