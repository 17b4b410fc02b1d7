"""`/v1/files`: uploading a file to attach to messages, and reading it back."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.access import bearer_token
from relay_site.api.base import View
from relay_site.api.fields import Text
from relay_site.http.downloads import download
from relay_site.http.handoff import Handoff, later
from runs_app.files import service, uploads
from runs_app.models import File
from sessions_app.errors import invalid, not_found
from sessions_app.models.sessions import MAX_NAME_LENGTH
from sessions_app.parts import files_in
from skills_app.configuration import agent_tokens


class AttachmentSerializer(serializers.Serializer):
    id = serializers.CharField()
    name = serializers.CharField()
    media_type = serializers.CharField(help_text="As found from the file's content.")
    size = serializers.IntegerField()


@extend_schema_field(AttachmentSerializer(many=True))
class AttachmentsField(serializers.ReadOnlyField):
    """Lists the files that a message's blocks refer to."""

    def get_attribute(self, instance: Any) -> Any:
        return super().get_attribute(instance) or []

    def to_representation(self, blocks: Any) -> Any:
        return [part.listing for part in files_in(blocks)]


class FileSerializer(AttachmentSerializer):
    user_id = serializers.CharField(allow_blank=True)
    created_at = serializers.DateTimeField()

    def to_representation(self, file: File) -> Any:
        owner = {"user_id": file.user_id, "created_at": file.created_at}
        return super().to_representation(file.part.listing | owner)


class FileUploadBody(serializers.Serializer):
    file = serializers.FileField(allow_empty_file=True)
    user_id = Text(required=False, allow_blank=True, max_length=MAX_NAME_LENGTH)

    def to_internal_value(self, data: Any) -> Any:
        """A misspelt `user_id` would leave the file with no owner. OpenAI's SDK sends `purpose`."""
        if unknown := data.keys() - {*self.fields, "purpose"}:
            raise invalid(min(unknown)[:100], "There is no such field.")
        return super().to_internal_value(data)


class Files(View):
    scopes = ("chat",)
    open_to_tokens = ("POST",)
    parser_classes = (MultiPartParser,)

    @extend_schema(
        operation_id="uploadFile",
        summary="Upload a file to attach to messages",
        request=FileUploadBody,
        responses={201: FileSerializer},
    )
    def post(self, request: Request) -> Handoff:
        if not request.content_type.startswith(MultiPartParser.media_type):
            raise invalid("body", "Send `file` as multipart/form-data.")
        if len(request.FILES.getlist("file")) > 1:
            raise invalid("file", "Send one file in each request.")
        body = FileUploadBody().run_validation(request.POST.dict() | request.FILES.dict())
        uploads.check_size((sent := body["file"]).size)
        owner = service.owner_for(self.caller, body.get("user_id", ""))

        async def store() -> Any:
            with sent:
                file = await uploads.upload(owner, sent.name, sent.read, reuse=False)
            return FileSerializer(file).data

        return later(store, status=201)


class FileView(View):
    scopes = ("chat", "approve", "manage")
    open_to_tokens = ("GET",)

    def get_queryset(self) -> QuerySet[File]:
        return service.files_of(self.caller)

    def file(self) -> File:
        if file := self.get_queryset().filter(pk=self.id).first():
            return file
        raise not_found("file", self.id)


class FileDetail(FileView):
    @extend_schema(operation_id="getFile", summary="Describe the file", responses=FileSerializer)
    def get(self, request: Request, id: str) -> Response:
        return Response(FileSerializer(self.file()).data)


class FileBytes(FileView):
    """A connected agent's token may read the files of the events that were meant for that agent."""

    _agent: agent_tokens.AgentCaller | None = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        token = bearer_token(request.META.get("HTTP_AUTHORIZATION", ""))
        if token.startswith("rla_"):
            self._agent = agent_tokens.authenticate_agent(token)
        else:
            super().initial(request, *args, **kwargs)

    def get_queryset(self) -> QuerySet[File]:
        return service.files_sent_to(self._agent.agent) if self._agent else super().get_queryset()

    @extend_schema(
        operation_id="getFileContent",
        summary="Read the file's bytes",
        # Client generators know only the first type. The reply has the file's own.
        responses={(200, "application/octet-stream", "*/*"): OpenApiTypes.BINARY},
    )
    def get(self, request: Request, id: str) -> HttpResponse:
        return download(self.file())
