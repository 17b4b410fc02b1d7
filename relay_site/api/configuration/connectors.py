"""`/v1/connectors`, with routes to test one, refresh it, upload its spec and list its tools."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.as_code.discovered_tools import (
    OperationPolicySerializer,
    policies_of,
    save_policies,
)
from relay_site.api.configuration.base import Configure
from relay_site.api.configuration.references import Path
from relay_site.api.configuration.tools import POLICY_FIELDS, PolicySerializer
from relay_site.api.fields import Items, Object, Text
from relay_site.api.openapi import replies
from relay_site.http.formats import JsonParser
from relay_site.http.handoff import Handoff, later
from sessions_app.database import in_thread
from sessions_app.errors import invalid
from sessions_app.lib.jsontext import Json
from skills_app.catalog import catalog_of
from skills_app.configuration import discovery
from skills_app.configuration.discovery.store import store
from skills_app.models import Connector, DiscoveredTool
from skills_app.tools.base import ToolError
from skills_app.tools.connectors.base import Discovery, connector_types, type_of
from skills_app.tools.oauth import connecting
from skills_app.tools.oauth.grants import status_of

NO_SPEC = "Save it without `discovered_tools`, upload its spec, and then send this again."


class ConnectorSerializer(PolicySerializer):
    id = Text(source="slug")
    config = Object()

    class Meta:
        model = Connector
        fields = ("id", "type", "name", "config", "requiresApproval", *POLICY_FIELDS)

    def values_for(self, row: Connector, values: dict[str, Any]) -> dict[str, Any]:
        if self.partial and "config" in values:
            values["config"] = type_of(row).updated(row.config, values["config"])
        return values

    def secret_paths(self, body: Json) -> list[Path]:
        kind = connector_types().get(str(body.get("type", getattr(self.instance, "type", ""))))
        return [("config", *path) for path in kind.secret_paths] if kind else []

    def to_representation(self, row: Connector) -> dict[str, Any]:
        oauth = status._asdict() if (status := status_of(row)) else None
        added = {"discovered_tools": policies_of(row), "check": check_of(row), "oauth": oauth}
        return super().to_representation(row) | added

    def to_internal_value(self, data: Any) -> Any:
        """A reply can be sent back as it is, with the fields that only report."""
        ignored = ["check", "oauth", "imported"]
        if data.get("discovered_tools") == []:
            ignored.append("discovered_tools")
        return super().to_internal_value({k: v for k, v in data.items() if k not in ignored})


class ConnectorBody(ConnectorSerializer):
    discovered_tools = OperationPolicySerializer(
        many=True, required=False, help_text="The tools that have a policy of their own."
    )

    class Meta(ConnectorSerializer.Meta):
        fields: Any = (*ConnectorSerializer.Meta.fields, "discovered_tools")


class _Policies(serializers.Serializer):
    discovered_tools = Items(child=Object(), default=list, max_length=5000)


class OAuthStatus(serializers.Serializer):
    state = serializers.ChoiceField(["connected", "expired", "needs_connecting"])
    message = Text(help_text="Why the last attempt to get a token failed, if it did.")


class ConnectorResponse(ConnectorBody):
    check = replies.Check(allow_null=True)
    oauth = OAuthStatus(allow_null=True, help_text="Null unless the connector signs in with OAuth.")

    class Meta(ConnectorBody.Meta):
        fields: Any = (*ConnectorBody.Meta.fields, "check", "oauth")


class SpecResponse(ConnectorResponse):
    imported = Text(help_text="What was found in the spec.")

    class Meta(ConnectorResponse.Meta):
        fields = (*ConnectorResponse.Meta.fields, "imported")


class SpecBody(serializers.Serializer):
    file = serializers.FileField()


class OperationSerializer(serializers.ModelSerializer):
    operation = Text(source="key")
    in_use = serializers.SerializerMethodField()

    class Meta:
        model = DiscoveredTool
        fields = (
            *("operation", "route", "name", "description", "in_use", "problem"),
            *("own_settings", "needs_review"),
        )

    def get_in_use(self, row: DiscoveredTool) -> bool:
        return self.context["sources"].get(row.name) == row.connector


@extend_schema_view(
    list=extend_schema(responses=ConnectorResponse),
    retrieve=extend_schema(responses=ConnectorResponse),
)
class Connectors(Configure):
    noun = "connector"
    serializer_class = ConnectorSerializer
    named_by = ("id", "slug")
    lookup_field = "slug"

    def get_queryset(self) -> QuerySet[Connector]:
        return super().get_queryset().select_related("tenant")

    @property
    def data(self) -> dict[str, Any]:
        """The fields of the connector's own row."""
        return {name: value for name, value in super().data.items() if name != "discovered_tools"}

    @extend_schema(
        request=ConnectorBody, responses={200: ConnectorResponse, 201: ConnectorResponse}
    )
    def create(self, request: Request) -> Any:
        """Answers after the connector's tools are discovered. If that fails, `check` says why.

        If one of `discovered_tools` cannot be applied, nothing is saved.
        """
        policies = _Policies().run_validation(super().data)["discovered_tools"]
        with transaction.atomic():
            saved = super().create(request)
            connector = self.existing().get()
            if policies and policies != saved.data["discovered_tools"]:
                # So far the body was only checked. No tool may be in use without its policy.
                transaction.set_rollback(True)
                return self._saved_with(policies, connector, saved.status_code)
        handoff = self._refreshed(connector, saved.status_code)
        handoff["ETag"] = saved["ETag"]
        return handoff

    def _saved_with(self, policies: list[Json], draft: Connector, status: int) -> Handoff:
        """Ask the server first, and then store the connector, its tools and their policies."""
        if status == 201:
            draft.pk, draft._state.adding = None, True

        @transaction.atomic
        def save(found: Discovery | None, outcome: discovery.Outcome) -> Json:
            handoff["ETag"] = Configure.create(self, self.request)["ETag"]
            connector = self.existing().get()
            hint = outcome.message or ("" if found or connector.discovered_at else NO_SPEC)
            if found:
                try:
                    outcome = discovery.Outcome(True, store(connector, found, self.caller.actor))
                except ToolError as error:
                    raise invalid("config", str(error)) from None
            save_policies(self.caller, connector, policies, hint)
            if outcome.message:
                discovery.note(connector, *outcome)
            return ConnectorSerializer(connector).data

        async def work() -> Json:
            return await in_thread(save, *await discovery.find(draft))

        handoff = later(work, status=status)
        return handoff

    @extend_schema(
        operation_id="refreshConnector",
        summary="Discover its tools again",
        request=None,
        responses=ConnectorResponse,
    )
    @action(["post"], detail=True)
    def refresh(self, request: Request, id: str) -> Handoff:
        return self._refreshed(self.get_object(), 200)

    @extend_schema(
        operation_id="testConnector",
        summary="Try the connector",
        request=None,
        responses=replies.Check,
    )
    @action(["post"], detail=True)
    def test(self, request: Request, id: str) -> Handoff:
        connector = self.get_object()

        async def work() -> Json | None:
            await discovery.test(connector)
            return check_of(connector)

        return later(work)

    @extend_schema(
        operation_id="disconnectConnector",
        summary="Revoke and delete its OAuth tokens",
        request=None,
        responses=ConnectorResponse,
    )
    @action(["post"], detail=True)
    def disconnect(self, request: Request, id: str) -> Handoff:
        """It changes nothing if the connector holds no tokens."""
        if (connector := self.get_object()).oauth_type == "client_credentials":
            raise invalid("id", "Client credentials would sign in again. Remove them instead.")

        async def work() -> Json:
            await connecting.disconnect(connector, self.caller.actor)
            return await _shown(connector)

        return later(work)

    @extend_schema(
        operation_id="uploadSpec",
        summary="Upload its OpenAPI spec",
        request={"multipart/form-data": SpecBody},
        responses=SpecResponse,
    )
    @action(["post"], detail=True, url_path="spec", parser_classes=[MultiPartParser, JsonParser])
    def upload(self, request: Request, id: str) -> Handoff:
        connector, file = self.get_object(), request.FILES.get("file")
        if not file:
            raise invalid("file", "Send the spec as the multipart field `file`.")
        name, data = file.name or "", file.read()

        async def work() -> Json:
            outcome = await discovery.import_spec(connector, name, data, actor=self.caller.actor)
            if not outcome.passed:
                raise invalid("file", outcome.message)
            return await _shown(connector) | {"imported": outcome.message}

        return later(work)

    @extend_schema(
        operation_id="listOperations",
        summary="List what it discovered",
        responses=OperationSerializer(many=True),
    )
    @action(["get"], detail=True)
    def operations(self, request: Request, id: str) -> Response:
        page = self.paginate_queryset(self.get_object().operations())
        sources = catalog_of(self.caller.tenant.pk, self.caller.tenant.revision).sources
        serializer = OperationSerializer(page, many=True, context={"sources": sources})
        return self.get_paginated_response(serializer.data)

    def _refreshed(self, connector: Connector, status: int) -> Handoff:
        async def work() -> Json:
            await discovery.refresh(connector, actor=self.caller.actor)
            return await _shown(connector)

        return later(work, status=status)


async def _shown(connector: Connector) -> Json:
    return await in_thread(lambda: ConnectorSerializer(connector).data)


def check_of(row: Connector) -> Json | None:
    if row.check_passed is None:
        return None
    at = serializers.DateTimeField().to_representation(row.checked_at)  # type: ignore[arg-type]
    return {"ok": row.check_passed, "message": row.check_message, "checked_at": at}
