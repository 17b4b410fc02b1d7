"""`/v1/settings`, `/v1/identity-providers` and `/v1/group-mappings`."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from relay_site.api.base import View
from relay_site.api.configuration.base import Configure, RowSerializer, row_response, version_in
from relay_site.api.fields import Text
from sessions_app.auth.callers import Caller
from sessions_app.errors import RelayError
from sessions_app.models import IdentityProvider, Scope, Tenant
from skills_app.configuration import service as configuration
from skills_app.models import GroupMapping

# An admin key from before the scope `call` has these, and reaches every tool through `chat`.
ADMIN_SCOPES = {Scope.CHAT.value, Scope.APPROVE.value, Scope.MANAGE.value}


class AdminsSerializer(RowSerializer):
    """For what only an admin may change. Whoever controls sign-in can issue any key."""

    @classmethod
    def require_right_to_change(cls, caller: Caller) -> None:
        if lacking := ADMIN_SCOPES - caller.scopes:
            raise RelayError(
                "forbidden",
                "Changing the tenant's settings or its sign-in needs a key with the scopes chat, "
                f"approve and manage. This one lacks {', '.join(sorted(lacking))}.",
            )


class SettingsSerializer(AdminsSerializer):
    class Meta:
        model = Tenant
        fields = (
            *("budget_usd", "retention_days", "time_zone"),
            *("requires_second_factor", "required_provider"),
        )

    def values_for(self, row: Tenant, values: dict[str, Any]) -> dict[str, Any]:
        if kind := values.get("required_provider"):
            owner = Q(tenant=row if kind == Tenant.RequiredProvider.OWN else None)
            if not IdentityProvider.objects.filter(owner).exists():
                problem = f"There is no {kind} identity provider, so nobody could sign in."
                raise ValidationError({"required_provider": problem})
        return values


class SettingsView(View):
    serializer_class = SettingsSerializer

    @extend_schema(operation_id="getSettings", summary="Read the tenant's settings")
    def get(self, request: Request) -> Response:
        return row_response(self.get_serializer(Tenant.objects.get(pk=self.caller.tenant.pk)))

    @extend_schema(operation_id="saveSettings", summary="Change the tenant's settings")
    @transaction.atomic
    def post(self, request: Request) -> Response:
        self.caller.tenant.lock()
        row = Tenant.objects.get(pk=self.caller.tenant.pk)
        configuration.require_version(row, version_in(request))
        serializer = self.get_serializer(row, data=self.data, partial=True)
        serializer.is_valid(raise_exception=True)
        serializer.save()
        return row_response(serializer)


class IdentityProviderSerializer(AdminsSerializer):
    client_secret = Text(max_length=2000, trim_whitespace=True)

    class Meta:
        model = IdentityProvider
        fields = ("id", "name", "issuer", "client_id", "client_secret", "scopes", "groups_claim")

    def values_for(self, row: IdentityProvider, values: dict[str, Any]) -> dict[str, Any]:
        if "client_secret" not in values and values.get("issuer", row.issuer) != row.issuer:
            raise ValidationError({"client_secret": "The issuer changed, so enter it again."})
        return values


class IdentityProviders(Configure):
    noun = "identity_provider"
    serializer_class = IdentityProviderSerializer

    def existing(self) -> QuerySet[Any]:
        return self.get_queryset()


class GroupMappingSerializer(AdminsSerializer):
    reviewer_group = Text(required=False, allow_null=True)

    class Meta:
        model = GroupMapping
        fields = ("id", "group", "role", "reviewer_group")

    def values_for(self, row: GroupMapping, values: dict[str, Any]) -> dict[str, Any]:
        if not (provider := row.tenant.identity_providers.first()):
            raise ValidationError({"group": "The tenant has no identity provider of its own."})
        if (name := values.get("reviewer_group")) is not None:
            values["reviewer_group"] = row.tenant.reviewergroups.filter(name=name).first()
            if values["reviewer_group"] is None:
                raise ValidationError({"reviewer_group": f"There is no reviewer group {name!r}."})
        return values | {"provider": provider}


class GroupMappings(Configure):
    """Those of the tenant's own provider. Only the operator maps the shared provider's groups."""

    noun = "group_mapping"
    serializer_class = GroupMappingSerializer
    named_by = ("group", "group")

    def get_queryset(self) -> QuerySet[Any]:
        own = super().get_queryset().filter(provider__tenant=self.caller.tenant)
        return own.select_related("reviewer_group")

    def existing(self) -> QuerySet[Any]:
        """A group can have several mappings, one for each reviewer group."""
        name = self.data.get("reviewer_group")
        return super().existing().filter(reviewer_group__name=name and str(name))
