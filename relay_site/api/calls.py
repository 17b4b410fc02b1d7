"""`POST /v1/calls`: one tool call of an agent that Relay does not host."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from relay_site.api.fields import NoUnknownFields, Object, Text
from relay_site.api.messages import EndUser, run_request_of
from relay_site.api.openapi.annotations import IDEMPOTENCY_KEY
from relay_site.api.run_serializers import RunDetailSerializer, for_showing
from relay_site.api.runs import RunView
from relay_site.http.formats import json_response
from relay_site.http.handoff import Handoff
from relay_site.streams.calls import CallConsumer
from runs_app import service
from runs_app.models import Run
from sessions_app.database import in_thread
from sessions_app.models.sessions import MAX_NAME_LENGTH


class CallBody(NoUnknownFields, EndUser):
    """Unknown fields are refused, since a policy would not see a misspelt user or session."""

    skill = Text(max_length=MAX_NAME_LENGTH)
    tool = Text(max_length=MAX_NAME_LENGTH)
    input = Object(default=dict)
    session_id = Text(
        required=False,
        allow_null=True,
        max_length=MAX_NAME_LENGTH,
        help_text="Default: one session for all of this key's calls for this user.",
    )
    user_id = Text(required=False, allow_null=True, max_length=MAX_NAME_LENGTH)


class _RunReply(CallConsumer):
    def __init__(self, prepared: service.PreparedRun, shown: Callable[[str], Any]) -> None:
        super().__init__(prepared.caller, prepared)
        self._shown = shown

    async def answer(self, run: Run) -> None:
        await self.until(lambda: self.is_paused)
        shown = await in_thread(self._shown, self.state.run_id)
        self.check_client()
        await self.respond(json_response(shown))
        await self.depart("outcome" if shown["status"] in Run.FINAL else "run")


class Calls(RunView):
    scopes = ("call",)

    def get_queryset(self) -> QuerySet[Run]:
        """An Idempotency-Key belongs to the app, so a retry may come with the key's successor."""
        return for_showing(Run.objects.filter(app=self.caller.app))

    @extend_schema(
        operation_id="callTool",
        summary="Call one of a skill's tools, under its policy",
        tags=["calls"],
        parameters=[IDEMPOTENCY_KEY],
        request=CallBody,
        responses=RunDetailSerializer,
    )
    def post(self, request: Request) -> Handoff:
        body = self.body(CallBody)
        asker = run_request_of(request, body | {"parts": []}, body.get("session_id"))
        asker = replace(asker, skills=[body["skill"]])
        prepared = service.prepare_call(self.caller, asker, body["tool"], body["input"])
        return Handoff(_RunReply(prepared, self.shown))
