"""`/v1/config`."""

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.as_code.apply import apply, on_own_thread
from relay_site.api.as_code.export import export
from relay_site.api.as_code.schema import schema_of
from relay_site.api.base import View
from relay_site.api.fields import Flag, NoUnknownFields, Object, Text, Texts
from relay_site.http.handoff import Handoff, later
from sessions_app.errors import invalid


class ApplyQuery(NoUnknownFields):
    dry_run = serializers.BooleanField(default=False, help_text="Only show the changes.")
    prune = serializers.BooleanField(default=False, help_text="Remove what the document lacks.")


class ConfigChange(serializers.Serializer):
    action = serializers.ChoiceField(("create", "update", "delete"))
    kind = Text()
    name = Text(allow_blank=True)
    loosens = Texts(help_text="How the change may let through what was stopped before.")

    def get_fields(self) -> dict[str, serializers.Field]:
        """A serializer has an attribute named `fields`, so this one cannot be declared."""
        return super().get_fields() | {"fields": Object(help_text="Each `before` and `after`.")}


class ConfigPlan(serializers.Serializer):
    applied = Flag()
    changes = ConfigChange(many=True)
    loosens = Flag(help_text="Whether any of the changes does.")
    notes = Texts()


class Config(View):
    @extend_schema(
        operation_id="exportConfig",
        summary="Export the whole configuration",
        responses=OpenApiTypes.OBJECT,
    )
    def get(self, request: Request) -> Handoff:
        return later(lambda: on_own_thread(self.caller, export, self.caller))

    @extend_schema(
        operation_id="applyConfig",
        summary="Apply a configuration, all or nothing",
        parameters=[ApplyQuery],
        request=OpenApiTypes.OBJECT,
        responses=ConfigPlan,
    )
    def post(self, request: Request) -> Handoff:
        options, body = self.query(ApplyQuery), self.data
        if options["prune"] and not body.keys() - {"secrets"}:
            raise invalid("body", "The document is empty, so `prune` would remove everything.")
        return later(lambda: apply(self.caller, body, **options))


class ConfigSchema(View):
    @extend_schema(
        operation_id="getConfigSchema",
        summary="Read the configuration's JSON Schema",
        responses=OpenApiTypes.OBJECT,
    )
    def get(self, request: Request) -> Response:
        return Response(schema_of(self.caller))
