"""`POST /v1/sessions/{id}/messages`, and the request fields that other chat routes share."""

from typing import Any, cast

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request

from relay_site.api.base import View
from relay_site.api.fields import Flag, Object, Text, Texts
from relay_site.api.openapi import replies
from relay_site.api.openapi.annotations import EVENT_STREAM, IDEMPOTENCY_KEY
from relay_site.http.handoff import Handoff
from relay_site.streams.encoders.json_reply import JsonReply
from relay_site.streams.encoders.sse import Sse
from relay_site.streams.runs import MessageConsumer
from runs_app import service
from runs_app.files.service import MAX_ATTACHMENTS, parts_for
from runs_app.repeats import Evidence
from sessions_app.auth.callers import Caller
from sessions_app.errors import invalid
from sessions_app.models.sessions import MAX_NAME_LENGTH
from sessions_app.parts import TextPart

MAX_SKILLS = 32
MAX_IDEMPOTENCY_KEY = 255


class Audience(serializers.Serializer):
    skills = Texts(required=False, allow_null=True, max_length=MAX_SKILLS)
    user_id = Text(required=False, allow_null=True, max_length=MAX_NAME_LENGTH)


class EndUser(serializers.Serializer):
    claims = Object(
        required=False,
        allow_null=True,
        help_text="What your backend vouches for. Policies see it, and the model does not.",
    )
    user_tokens = Object(
        required=False,
        allow_null=True,
        help_text="The user's bearer tokens by name, for the tools that have a `user_token`.",
    )


class Recipient(Audience, EndUser):
    modelKey = Text(required=False, allow_null=True, max_length=200)
    agent = Text(required=False, allow_null=True, max_length=128)


class SendOptions(Recipient):
    output_schema = Object(
        required=False, allow_null=True, help_text="A JSON Schema that the answer must fit."
    )
    on_busy = serializers.ChoiceField(["queue", "reject", "interrupt"], default="queue")
    on_disconnect = serializers.ChoiceField(["cancel", "continue"], required=False)
    replaces = Text(
        required=False,
        allow_null=True,
        max_length=40,
        help_text="A run's id. That turn and all later ones leave the conversation.",
    )


class SendMessageBody(SendOptions):
    prompt = Text(required=False, allow_blank=True, help_text="Optional with attachments.")
    attachments = Texts(
        required=False, allow_null=True, max_length=MAX_ATTACHMENTS, help_text="Ids of files."
    )
    stream = Flag(default=False)

    def validate(self, body: dict[str, Any]) -> dict[str, Any]:
        if body.get("prompt", "").strip():
            return body | {"parts": [TextPart(body["prompt"])]}
        if body.get("attachments"):
            return body | {"parts": []}
        problem = "may not be blank" if "prompt" in body else "is required"
        raise serializers.ValidationError({"prompt": f"This field {problem}."})


def run_request_of(
    request: Request, body: dict[str, Any], session: str | None, history: list[Any] | None = None
) -> service.RunRequest:
    key = request.META.get("HTTP_IDEMPOTENCY_KEY") or None
    if key and len(key) > MAX_IDEMPOTENCY_KEY:
        raise invalid("Idempotency-Key", f"It has at most {MAX_IDEMPOTENCY_KEY} characters.")
    return service.RunRequest(
        parts=[
            *parts_for(cast(Caller, request.auth), body.get("attachments") or []),
            *body["parts"],
        ],
        session=session,
        skills=body.get("skills") or [],
        model=body.get("modelKey") or "",
        agent=body.get("agent") or "",
        user_id=body.get("user_id") or "",
        on_busy=body.get("on_busy", "queue"),
        idempotency_key=key,
        history=history,
        claims=body.get("claims") or {},
        user_tokens=body.get("user_tokens") or {},
        replaces=body.get("replaces") or "",
        output_schema=body.get("output_schema"),
    )


def evidence_of(request: Request) -> Evidence:
    """The SDKs of OpenAI and Anthropic count their retries in a header."""
    retries = request.META.get("HTTP_X_STAINLESS_RETRY_COUNT", "0")
    return Evidence(retries=int(retries) if retries.isdecimal() and len(retries) < 5 else 0)


class SendMessage(View):
    scopes = ("chat",)

    @extend_schema(
        operation_id="sendMessage",
        summary="Send a message, and get the answer whole or as a stream",
        tags=["messages"],
        parameters=[IDEMPOTENCY_KEY],
        request=SendMessageBody,
        responses={200: replies.MessageReply, **EVENT_STREAM},
    )
    def post(self, request: Request, id: str) -> Handoff:
        body = self.body(SendMessageBody)
        run_request = run_request_of(request, body, self.id)
        prepared = service.prepare(self.caller, run_request).repeatable(evidence_of(request))
        format = Sse if body["stream"] else JsonReply
        return Handoff(MessageConsumer(prepared, format, body.get("on_disconnect")))
