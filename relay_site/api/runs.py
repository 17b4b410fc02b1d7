"""Queueing, reading, following and cancelling runs."""

import asyncio
from contextlib import suppress
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.generics import ListAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.base import View, shared_instance
from relay_site.api.fields import Text
from relay_site.api.messages import SendMessageBody, run_request_of
from relay_site.api.openapi.annotations import EVENT_STREAM, IDEMPOTENCY_KEY, LAST_EVENT_ID
from relay_site.api.run_serializers import RunDetailSerializer, RunSerializer, for_showing
from relay_site.http.handoff import Handoff, later
from relay_site.streams.encoders.sse import Sse
from relay_site.streams.runs import RunConsumer
from runs_app import service
from runs_app.models import Approval, Feedback, Run, ToolCall
from runs_app.tracing import context as tracing
from sessions_app.database import in_thread, sizes
from sessions_app.errors import not_found
from sessions_app.lib import logs
from sessions_app.models.sessions import MAX_NAME_LENGTH

CANCEL_WAIT_SECONDS = 1


class QueueRunBody(SendMessageBody):
    session_id = Text(required=False, allow_null=True, max_length=MAX_NAME_LENGTH)


class RunsQuery(serializers.Serializer):
    status = serializers.ChoiceField(Run.Status.values, required=False)
    session_id = Text(required=False)
    user_id = Text(required=False)
    rating = serializers.ChoiceField(Feedback.Rating.values, required=False)


def _find(runs: QuerySet[Run], run_id: str) -> Run:
    if run := runs.filter(pk=run_id).first():
        return run
    raise not_found("run", run_id)


def _shown_as_new(run: Run) -> Any:
    """A run that was admitted a moment ago has no related rows, so showing it takes no query."""
    vars(run).update(tool_calls=[], pending_approvals=[])
    run._state.fields_cache["feedback"] = None
    return shared_instance(RunSerializer).to_representation(run)


class RunView(View):
    scopes: tuple[str, ...] = ("chat", "call", "approve", "manage")
    open_to_tokens: tuple[str, ...] = ("GET", "POST")
    serializer_class: Any = RunDetailSerializer

    def get_queryset(self) -> QuerySet[Run]:
        return for_showing(service.runs_of(self.caller))

    def own_run(self) -> Run:
        """The run, if the caller may follow or cancel it.

        A key that can only approve may not, because the run may yet make a call that only named
        reviewers may see.
        """
        runs = service.runs_of(self.caller, as_owner=True)
        return _find(runs.defer(*Run.REQUEST), self.id)

    def shown(self, run_id: str) -> Any:
        return self.get_serializer(_find(self.get_queryset(), run_id)).data


@extend_schema_view(
    get=extend_schema(operation_id="listRuns", summary="List runs", parameters=[RunsQuery])
)
class Runs(RunView, ListAPIView):
    serializer_class = RunSerializer
    sort_key = "-id"
    related_bytes = sizes.related_bytes(ToolCall.objects.all(), "run") + sizes.related_bytes(
        Approval.objects.filter(status="pending"), "run"
    )
    related_bytes += sizes.related_bytes(ToolCall.objects.all(), "run__parent")

    def filter_queryset(self, queryset: Any) -> Any:
        query = self.query(RunsQuery)
        if name := query.pop("session_id", None):
            # Filter through the tenant's apps, so that the database does not scan all its runs.
            apps = self.caller.tenant.apps.all()
            query["pk__in"] = Run.objects.filter(session__app__in=apps, session__name=name)
        if rating := query.pop("rating", None):
            # Few runs have feedback, so the search starts from its index.
            given = Feedback.objects.filter(tenant=self.caller.tenant, rating=rating)
            queryset = queryset.filter(pk__in=given.values("run"))
        return queryset.filter(**query).defer(*Run.REQUEST)

    @extend_schema(
        operation_id="queueRun",
        summary="Queue a message",
        description="Needs the scope `chat`. Takes a client token.",
        parameters=[IDEMPOTENCY_KEY],
        request=QueueRunBody,
        responses={202: RunSerializer},
    )
    def post(self, request: Request) -> Handoff:
        self.caller.require("chat")
        body = self.body(QueueRunBody)
        prepared = service.prepare(
            self.caller, run_request_of(request, body, body.get("session_id"))
        )

        async def queue() -> Any:
            parent = tracing.in_headers(handoff.consumer.scope["headers"])
            run = await service.start(prepared, parent, in_background=True)
            handoff["X-Run-Id"] = run.id
            logs.note(run_id=run.id)
            return _shown_as_new(run) if run._state.adding else await in_thread(self.shown, run.id)

        handoff = later(queue, status=202)
        return handoff


class RunDetail(RunView):
    @extend_schema(operation_id="getRun", summary="Read the run and its audit log")
    def get(self, request: Request, id: str) -> Response:
        return Response(self.shown(self.id))


class RunEvents(RunView):
    @extend_schema(
        operation_id="followRun",
        summary="Follow the run's events",
        parameters=[LAST_EVENT_ID],
        responses=EVENT_STREAM,
    )
    def get(self, request: Request, id: str) -> Handoff:
        cursor = request.META.get("HTTP_LAST_EVENT_ID", "")
        return Handoff(RunConsumer(self.caller, Sse, self.own_run(), cursor))


class CancelRun(RunView):
    scopes = ("chat", "call", "manage")

    @extend_schema(operation_id="cancelRun", summary="Cancel the run", request=None)
    def post(self, request: Request, id: str) -> Handoff:
        run = self.own_run()
        service.cancel(run.tenant_id, run.id)

        async def once_ended() -> Any:
            with suppress(TimeoutError), service.follow(run.id, str(run.seq)) as follower:
                async with asyncio.timeout(CANCEL_WAIT_SECONDS):
                    async for _ in follower:
                        pass
            return await in_thread(self.shown, run.id)

        return later(once_ended)
