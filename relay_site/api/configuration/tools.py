"""`/v1/tools`."""

import functools
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.configuration.base import Configure, RowSerializer
from relay_site.api.configuration.people import Reviewers
from relay_site.api.fields import Flag, Items, NoUnknownFields, Object, Text
from sessions_app.errors import invalid
from sessions_app.lib import jsontext
from skills_app.catalog import catalog_of
from skills_app.models import Connector, DiscoveredTool, Tool
from skills_app.tools.base import ToolSpec

POLICY_FIELDS = (
    *("requires_approval", "approval_rule", "approval_ttl_s", "idempotent", "timeout_s"),
    *("bind", "lookups", "rules", "limits", "redact", "user_token", "reviewers"),
)


class PolicySerializer(RowSerializer):
    requiresApproval = Flag(required=False, allow_null=True, write_only=True)
    # DRF moves declared fields off the class, so this does not replace its `bind` method.
    bind: Any = Object(required=False, help_text="A CEL expression for each parameter to fill.")
    lookups = Object(required=False, help_text="Read-only calls, whose results are `facts`.")
    rules = Items(child=Object(), required=False)
    limits = Items(child=Object(), required=False)
    redact = Items(child=Text(), required=False, help_text="Paths to remove from the result.")
    reviewers = Reviewers(required=False, help_text="Usernames. With none, any reviewer decides.")

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        if "requiresApproval" in values:
            alias = values.pop("requiresApproval")
            if values.setdefault("requires_approval", alias) != alias:
                raise serializers.ValidationError(
                    {"requiresApproval": "It contradicts requires_approval."}
                )
        return values


class HttpSerializer(NoUnknownFields):
    method = serializers.ChoiceField(Tool.METHODS)
    url = Text()
    headers = Object(required=False, help_text="Secret. Replies have references for the values.")
    plain_headers = Object(required=False)
    secret_query = Object(required=False)


class ToolSerializer(PolicySerializer):
    input_schema = Object(required=False)
    http = HttpSerializer(source="*")

    class Meta:
        model = Tool
        fields = (
            *("id", "name", "description", "input_schema", "http"),
            *("requiresApproval", *POLICY_FIELDS),
        )


class DiscoveredSerializer(PolicySerializer):
    """The settings of a tool that a connector has discovered. Its server defines the rest."""

    connector_id = Text(source="connector.slug", read_only=True)

    class Meta:
        model = DiscoveredTool
        fields = (
            *("name", "connector_id", "own_settings", "needs_review"),
            *("requiresApproval", *POLICY_FIELDS),
        )
        read_only_fields = ("needs_review",)

    def values_for(self, row: DiscoveredTool, values: dict[str, Any]) -> dict[str, Any]:
        implied = row.settings_in_effect()
        if values.keys() & POLICY_FIELDS:
            implied["own_settings"] = True
        if values.keys() & {"requires_approval", "approval_rule"}:
            implied["needs_review"] = False
        return implied | values


class ToolBody(ToolSerializer):
    own_settings = Flag(required=False, help_text="Only for a tool that a connector discovered.")

    class Meta(ToolSerializer.Meta):
        fields: Any = (*ToolSerializer.Meta.fields, "own_settings")


class ToolResponse(serializers.Serializer):
    """Describes any tool: the tenant's own, a connector's or the operator's."""

    id = serializers.IntegerField(
        required=False, allow_null=True, help_text="Only the tenant's own have one."
    )
    name = Text()
    description = Text(required=False)
    input_schema = Object(required=False)
    http = HttpSerializer(required=False)
    connector_id = Text(required=False, allow_null=True)
    own_settings = Flag(required=False)
    needs_review = Flag(required=False)
    requires_approval = Flag(allow_null=True)
    approval_rule = Text()
    approval_ttl_s = serializers.IntegerField()
    idempotent = Flag()
    timeout_s = serializers.FloatField()
    bind: Any = Object()
    lookups = Object()
    rules = Items(child=Object())
    limits = Items(child=Object())
    redact = Items(child=Text())
    user_token = Text()
    reviewers = Items(child=Text())


@extend_schema_view(
    create=extend_schema(request=ToolBody, responses={200: ToolResponse, 201: ToolResponse}),
    retrieve=extend_schema(responses=ToolResponse),
)
class Tools(Configure):
    noun = "tool"
    serializer_class: type[PolicySerializer] = ToolSerializer
    sort_key = "name"

    @functools.cached_property
    def _listed(self) -> dict[str, Any] | None:
        """How the list shows the tool that the body names, if that is not the tenant's own."""
        body = super().data
        if "http" in body or "input_schema" not in body:
            return None
        catalog = catalog_of(self.caller.tenant.pk, self.caller.tenant.revision)
        name = str(body.get("name"))
        if not (tool := catalog.tools.get(name)) or isinstance(catalog.sources[name], Tool):
            return None
        return _shown(tool.spec, catalog.sources[name], self.get_serializer())

    @property
    def data(self) -> dict[str, Any]:
        """An entry of the list is cut down to what was edited in it."""
        body, listed = super().data, self._listed or {}
        return {k: v for k, v in body.items() if k == "name" or k not in listed or listed[k] != v}

    def create(self, request: Request) -> Response:
        if listed := self._listed:
            if self.data.keys() == {"name"}:
                return Response(listed)
            if not self.existing().exists():
                raise invalid("name", "This tool has the settings of its connector or its code.")
        elif (slug := self.data.get("connector_id")) and not self.existing().exists():
            problem = f"Save the connector {slug!s:.100} first, so that it discovers this tool."
            raise invalid("connector_id", problem)
        return super().create(request)

    def existing(self) -> QuerySet[Any]:
        """A body without `http` changes the discovered tool of that name, if there is one."""
        own, name = super().existing(), str(self.data.get("name"))
        discovered = self.caller.tenant.discoveredtools.filter(name=name)
        if "http" in self.data or own.exists() or not discovered.exists():
            return own
        self.serializer_class = DiscoveredSerializer
        return discovered

    @extend_schema(responses=ToolResponse)
    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """Every tool that a skill can name: the tenant's, its connectors' and the operator's."""
        catalog = catalog_of(self.caller.tenant.pk, self.caller.tenant.revision)
        specs: Any = [tool.spec for tool in catalog.tools.values()]
        page, serializer = self.paginate_queryset(specs) or [], ToolSerializer()
        return self.get_paginated_response(
            [_shown(spec, catalog.sources[spec.name], serializer) for spec in page]
        )


def _shown(spec: ToolSpec, source: object, serializer: Any) -> Any:
    if isinstance(source, Tool):
        return serializer.to_representation(source)
    policy = jsontext.decode(jsontext.encode(spec.policy))
    return {
        "id": None,
        "name": spec.name,
        "description": spec.description,
        "input_schema": spec.input_schema,
        "connector_id": source.slug if isinstance(source, Connector) else None,
        **{name: policy[name] for name in POLICY_FIELDS},
        "reviewers": serializer.fields["reviewers"].to_representation(spec.policy.reviewers),
    }
