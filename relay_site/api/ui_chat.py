"""The routes for the AI SDK's `useChat`. A chat is a session, and Relay keeps its history."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.approvals import MAX_COMMENT
from relay_site.api.content import JsonWithFiles, given_in, is_blank, stored
from relay_site.api.fields import Flag, Items, Object, Text
from relay_site.api.messages import SendOptions, evidence_of, run_request_of
from relay_site.api.openapi.annotations import EVENT_STREAM, IDEMPOTENCY_KEY
from relay_site.api.run_serializers import RunStateSerializer, pending_approvals
from relay_site.api.sessions import SessionView
from relay_site.api.ui_edits import identity_of, session_of
from relay_site.http.handoff import Handoff
from relay_site.streams.encoders.ui_chunks import UiChunks, read_approval_id
from relay_site.streams.encoders.ui_messages import messages_of
from relay_site.streams.runs import MessageConsumer, TurnConsumer
from runs_app import service
from runs_app.models import Event, Run
from sessions_app.auth.callers import Caller
from sessions_app.database.sizes import related_bytes
from sessions_app.errors import invalid, not_found
from sessions_app.lib.jsontext import Json
from sessions_app.models.sessions import MAX_NAME_LENGTH
from sessions_app.parts import Part

MAX_DECISIONS = 128


class UiMessageSerializer(serializers.Serializer):
    id = Text(required=False, allow_blank=True)
    role = serializers.ChoiceField(["system", "user", "assistant"])
    parts = Items(child=Object())
    metadata = serializers.JSONField(required=False, allow_null=True)


class _Unchecked(serializers.ListField):
    def run_child_validation(self, data: list[Any]) -> list[Any]:
        return data


class UiChatBody(SendOptions):
    id = Text(max_length=MAX_NAME_LENGTH, help_text="The chat's id, which names its session.")
    messages = _Unchecked(
        child=UiMessageSerializer(),
        min_length=1,
        help_text="Only one is read: a user's text, or an assistant's answered calls.",
    )
    messageId = Text(required=False, allow_null=True)
    trigger = Text(required=False, allow_null=True)

    def validate(self, body: Json) -> Json:
        """Add `message`: of the history that the client posts, the only one that Relay reads."""
        at, serializer = (
            _index_of_new_message(body),
            cast(_Unchecked, self.fields["messages"]).child,
        )
        try:
            return body | {"message": serializer.run_validation(body["messages"][at])}
        except serializers.ValidationError as error:
            raise serializers.ValidationError({"messages": {str(at): error.detail}}) from None


def _index_of_new_message(body: Json) -> int:
    """The last message, unless `messageId` names an earlier answer whose approvals were decided."""
    for at, message in enumerate(body["messages"]):
        match message:
            case {"role": "assistant", "id": str(id)} if id == body.get("messageId"):
                return at
    return len(body["messages"]) - 1


class ResumeQuery(serializers.Serializer):
    message_id = Text(required=False, help_text="Replay this answer, even if it has ended.")


class _ApprovalResponse(serializers.Serializer):
    id = Text()
    approved = Flag(source="approve")
    reason = Text(source="comment", default="", allow_blank=True, max_length=MAX_COMMENT)


class UiChat(SessionView):
    parser_classes = (JsonWithFiles,)
    open_to_tokens = ("POST",)

    @extend_schema(
        operation_id="sendUiChat",
        summary="Send a message or decisions, as the AI SDK's useChat does",
        parameters=[IDEMPOTENCY_KEY],
        request=UiChatBody,
        responses=EVENT_STREAM,
    )
    def post(self, request: Request) -> Handoff:
        body = self.body(UiChatBody)
        message, session = body["message"], session_of(self.caller, body["id"])
        if message["role"] == "assistant":
            return self._decide(session, message)
        run_request = run_request_of(
            request, body | {"parts": _parts_of(self.caller, body)}, session
        )
        identity = identity_of(self.caller, body, self.data)
        run_request = replace(run_request, **identity._asdict())
        # A custom transport may omit `trigger`. A message with an id may then be a regeneration.
        id, trigger = message.get("id", ""), body.get("trigger")
        regenerates = trigger == "regenerate-message" or bool(id and not trigger)
        evidence = replace(evidence_of(request), message_id=id, regenerates=regenerates)
        prepared = service.prepare(self.caller, run_request).repeatable(evidence)
        # The run continues by default, so that a reloaded page can resume it.
        on_disconnect = body.get("on_disconnect", "continue")
        return Handoff(MessageConsumer(prepared, UiChunks, on_disconnect))

    def _decide(self, chat_id: str, message: Json) -> Handoff:
        answered = [part for part in message["parts"] if part.get("state") == "approval-responded"]
        own = {
            part["toolCallId"]: part
            for part in message["parts"]
            if isinstance(part.get("toolCallId"), str) and not part.get("providerExecuted")
        }
        answers = [(decision, 0) for decision in self._results_in(own)]
        if not 0 < len(answered) + len(answers) <= MAX_DECISIONS:
            problem = "End with a user's message, answered approvals or client tools' results."
            raise invalid("messages", problem)
        responses = [_ApprovalResponse().run_validation(part.get("approval")) for part in answered]
        for response in responses:
            id, number = read_approval_id(response.pop("id"))
            answers.append((service.Decision.by(self.caller, tool_call_id=id, **response), number))
        run, cursor = service.decide_in(self.caller, self.session(chat_id), answers)
        format = partial(UiChunks, handed_over=own.keys())
        return Handoff(TurnConsumer(self.caller, format, run, cursor))

    def _results_in(self, parts: dict[str, Json]) -> list[service.Decision]:
        """What a message claims as the output of any call but a client tool's is ignored."""
        states = ("output-available", "output-error")
        ids = [id for id, part in parts.items() if part.get("state") in states]
        waits = service.client_calls_of(self.caller, ids[-MAX_DECISIONS:])
        results = []
        # If none is open, the request is late or is a retry, and gets what the run did since.
        for wait in [each for each in waits if each.status == "pending"] or waits:
            is_error = (part := parts[wait.pk])["state"] == "output-error"
            output = part.get("errorText" if is_error else "output")
            results.append(
                service.Decision.with_result(self.caller, wait.pk, output, is_error=is_error)
            )
        return results


class UiChatView(SessionView):
    @property
    def id(self) -> str:
        return session_of(self.caller, super().id)


class UiChatStream(UiChatView):
    open_to_tokens = ("GET",)

    @extend_schema(
        operation_id="resumeUiChat",
        summary="Replay and follow the answer that is under way, if any",
        parameters=[ResumeQuery],
        responses={204: None, **EVENT_STREAM},
    )
    def get(self, request: Request, id: str) -> HttpResponseBase:
        message_id = self.query(ResumeQuery).get("message_id")
        run = self._run_of(message_id) if message_id else self._run_under_way()
        return Handoff(TurnConsumer(self.caller, UiChunks, run)) if run else Response(status=204)

    def _run_of(self, message_id: str) -> Run:
        if run := self.session(self.id).runs.filter(pk=message_id.replace("msg_", "run_")).first():
            return run
        raise not_found("message", message_id)

    def _run_under_way(self) -> Run | None:
        session = self.session_if_any(self.id)
        return service.run_under_way(session) if session else None


class UiChatMessages(UiChatView):
    open_to_tokens = ("GET",)
    sort_key = "-id"
    related_bytes = related_bytes(Event.objects.all(), "run")

    @extend_schema(
        operation_id="listUiMessages",
        summary="Read the chat as useChat holds it",
        responses=UiMessageSerializer(many=True),
    )
    def get(self, request: Request, id: str) -> Response:
        """The newest turns, in order. The cursor leads to those before them."""
        session = self.session_if_any(self.id)
        runs = (
            Run.objects.filter(session=session, replaced_by="")
            .exclude(prompt="", prompt_parts__isnull=True)
            .exclude(kind=Run.CALL)
            .only("prompt", "prompt_parts", "kind")
        )
        page = (self.paginate_queryset(runs) or [])[::-1]
        return self.get_paginated_response(list(messages_of(page, _states_of(page))))


def _states_of(runs: list[Run]) -> dict[str, Json]:
    """What a page needs to redraw each turn, beside its parts."""
    stored = Run.objects.filter(pk__in=[run.pk for run in runs]).defer("text", *Run.REQUEST)
    stored = stored.select_related("feedback").prefetch_related(pending_approvals())
    return {run.pk: RunStateSerializer(run).data for run in stored}


def _parts_of(caller: Caller, body: Json) -> list[Part]:
    message = body["message"]
    if message["role"] != "user":
        raise invalid("messages", "The last message must be the user's.")
    try:
        given = given_in([e for e in message["parts"] if e.get("type") in ("text", "file")])
    except ValueError as error:
        raise invalid("messages", str(error)) from None
    if is_blank(given):
        raise invalid("messages", "The user's message may not be blank.")
    return stored(caller, body.get("user_id") or "", [given])[0]
