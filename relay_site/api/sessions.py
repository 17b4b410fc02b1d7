"""An app's sessions and their transcripts."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.generics import ListAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.base import View
from relay_site.api.fields import NoUnknownFields, Text, Texts
from relay_site.api.files import AttachmentsField
from relay_site.api.messages import MAX_SKILLS, Audience, SendMessage
from relay_site.http.handoff import Handoff, later
from runs_app import service
from sessions_app.errors import RelayError, not_found
from sessions_app.models import Message, Session
from sessions_app.models.sessions import is_thinking
from sessions_app.parts import FILE_TYPES
from sessions_app.titles import MAX_TITLE_LENGTH, one_line

FILE_FIELDS = ("type", "file_id", "name", "media_type")


class SessionsQuery(serializers.Serializer):
    user_id = Text(required=False)


class SessionSettings(serializers.Serializer):
    title = Text(
        required=False,
        allow_blank=True,
        max_length=MAX_TITLE_LENGTH,
        help_text="If it is empty, the first message gives the title again.",
    )
    skills = Texts(
        required=False,
        allow_null=True,
        max_length=MAX_SKILLS,
        help_text="They answer each message that names none. An empty list takes that back.",
    )

    def validate_title(self, title: str) -> str:
        return one_line(title)


class OpenSessionBody(SessionSettings, Audience):
    pass


class ChangeSessionBody(NoUnknownFields, SessionSettings):
    pass


class SessionSerializer(serializers.ModelSerializer):
    id = serializers.CharField(source="name")
    skills = Texts(allow_null=True, help_text="Its default skills, if it has any.")

    class Meta:
        model = Session
        fields = ("id", "user_id", "title", "skills", "created_at", "updated_at")


class MessageSerializer(serializers.Serializer[Message]):
    role = serializers.ChoiceField(["user", "assistant"])
    kind = serializers.ChoiceField(Message.Kind.values)
    content = serializers.SerializerMethodField()
    attachments = AttachmentsField(source="content")
    run_id = serializers.CharField()
    interrupted = serializers.SerializerMethodField()
    created_at = serializers.DateTimeField()

    def get_content(self, message: Message) -> list[dict[str, Any]]:
        return [
            {key: block[key] for key in FILE_FIELDS} if block["type"] in FILE_TYPES else block
            for block in message.content
            if not is_thinking(block)
        ]

    def get_interrupted(self, message: Message) -> bool:
        return message.kind == "interrupted"


class SessionView(View):
    scopes = ("chat",)
    open_to_tokens: tuple[str, ...] = ("GET",)
    serializer_class: Any = SessionSerializer

    def session_if_any(self, name: str) -> Session | None:
        return service.sessions_of(self.caller).filter(name=name).first()

    def session(self, name: str) -> Session:
        if session := self.session_if_any(name):
            return session
        raise not_found("session", name)


@extend_schema_view(
    get=extend_schema(
        operation_id="listSessions",
        summary="List the app's sessions, most recently used first",
        parameters=[SessionsQuery],
    )
)
class Sessions(SessionView, ListAPIView):
    sort_key, tie_break = "-updated_at", "id"

    def get_queryset(self) -> QuerySet[Session]:
        return service.chats_of(self.caller).filter(**self.query(SessionsQuery))


class SessionDetail(SessionView):
    open_to_tokens = ("GET", "PUT", "PATCH", "DELETE")

    def check_permissions(self, request: Request) -> None:
        super().check_permissions(request)
        if request.method != "GET" and self.caller.has_one_session:
            raise RelayError("forbidden", "This needs a key, or a client token with all_sessions.")

    @extend_schema(operation_id="getSession", summary="Read the session")
    def get(self, request: Request, id: str) -> Response:
        return Response(SessionSerializer(self.session(self.id)).data)

    @extend_schema(
        operation_id="openSession",
        summary="Create the session ahead of its first message, or change it",
        request=OpenSessionBody,
        responses={200: SessionSerializer, 201: SessionSerializer},
    )
    def put(self, request: Request, id: str) -> Handoff:
        body = self.body(OpenSessionBody)
        run_request = service.RunRequest(
            [], self.id, body.get("skills") or [], user_id=body.get("user_id") or ""
        )
        prepared = service.prepare(self.caller, run_request)
        session, created = service.open_session(
            self.caller,
            self.id,
            prepared.request.user_id,
            title=body.get("title"),
            skills=body.get("skills"),
        )

        async def once_warm() -> Any:
            await service.warm(prepared)
            return SessionSerializer(session).data

        return later(once_warm, status=201 if created else 200)

    @extend_schema(
        operation_id="changeSession",
        summary="Rename the session, or set its default skills",
        request=ChangeSessionBody,
        responses=SessionSerializer,
    )
    def patch(self, request: Request, id: str) -> Response:
        body = self.body(ChangeSessionBody)
        if skills := body.get("skills"):  # This refuses those that the caller may not use.
            service.prepare(self.caller, service.RunRequest([], self.id, skills))
        session, _ = service.open_session(self.caller, self.id, "", must_exist=True, **body)
        return Response(SessionSerializer(session).data)

    @extend_schema(operation_id="eraseSession", summary="Erase the session")
    def delete(self, request: Request, id: str) -> Handoff:
        return later(service.erase_session(self.session(self.id)).finish, status=204)


@extend_schema_view(
    get=extend_schema(operation_id="listMessages", summary="Read the transcript", tags=["messages"])
)
class Messages(SendMessage, SessionView, ListAPIView):
    open_to_tokens = ("GET", "POST")
    serializer_class = MessageSerializer
    sort_key = "position"

    def get_queryset(self) -> QuerySet[Message]:
        session = self.session(self.id)
        replaced = session.runs.filter(replaced_by__gt="").values("pk")
        messages = session.messages.exclude(run_id__in=replaced)
        return messages.exclude(kind__in=("withdrawn", "summary", "rewind"))
