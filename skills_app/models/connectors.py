"""A tenant's connectors, and the tools that they have discovered."""

from typing import Any

import msgspec
from django.db import models

from sessions_app.fields import JsonField, SecretField
from skills_app.models.tools import ToolSource
from skills_app.tools.base import Policy

OAUTH_TYPES = ("oauth", "client_credentials")


class Connector(ToolSource):
    slug = models.SlugField("id", max_length=48, db_index=False)
    name = models.CharField(max_length=200, blank=True)
    type = models.CharField(max_length=20)
    config = SecretField(default=dict)
    uploaded = models.CharField(max_length=200, blank=True, editable=False)  # a spec file's name
    # When discovery last changed its tools, and how.
    discovered_at = models.DateTimeField(null=True, editable=False)
    last_discovery = models.TextField(blank=True, editable=False)
    # The outcome of the last test or refresh. It is in no cache, so a queryset may update it.
    checked_at = models.DateTimeField(null=True, editable=False)
    check_passed = models.BooleanField(null=True, editable=False)
    check_message = models.TextField(blank=True, editable=False)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("tenant", "slug"), name="one_connector_per_id"),
        )

    def __str__(self) -> str:
        return self.name or self.slug

    def save(self, *args: Any, **kwargs: Any) -> None:
        stored = Connector.objects.filter(pk=self.pk).first()
        if stored and not stored.has_server_of(self):
            self.check_passed, self.check_message = None, ""
        super().save(*args, **kwargs)
        if stored and stored.oauth_binding != self.oauth_binding:
            for rows in (self.oauth_grants, self.oauth_attempts, self.mcp_sessions):
                rows.all().delete()
        if stored and self.lets_writes_pass and not stored.lets_writes_pass:
            # An admin who lifts approval has accepted the tools as they are now.
            self.discovered.filter(own_settings=False).update(needs_review=False)

    @property
    def oauth_type(self) -> str:
        """Which of `OAUTH_TYPES` it signs in with, if any."""
        kind = self.config.get("auth", {}).get("type")
        return kind if kind in OAUTH_TYPES else ""

    @property
    def oauth_binding(self) -> list[str]:
        """The settings for which OAuth tokens are issued. A change to one drops the tokens."""
        if not self.oauth_type:
            return []
        names = ["type", "clientId", "scope", "audience", "authorizationUrl", "tokenUrl"]
        if self.oauth_type == "client_credentials":  # An admin's consent outlasts a new secret.
            names.append("clientSecret")
        addresses = [self.config.get(name, "") for name in ("url", "baseUrl")]
        return addresses + [self.config["auth"].get(name, "") for name in names]

    def has_server_of(self, other: "Connector") -> bool:
        """Whether both have the same config, apart from which operations are picked."""
        return self.config | {"operations": None} == other.config | {"operations": None}

    def picked(self) -> "models.QuerySet[DiscoveredTool]":
        """The discovered tools that the admin chose, or else the defaults, if they are usable."""
        picks, usable = self.config.get("operations"), self.discovered.filter(problem="")
        if picks is None:
            return usable.filter(is_default=True)
        return usable.filter(models.Q(key__in=picks) | models.Q(route__in=picks))

    def operations(self) -> "models.QuerySet[DiscoveredTool]":
        """All its discovered tools, without their definitions, which may be large."""
        return self.discovered.defer("definition").order_by("pk")


class DiscoveredTool(ToolSource):
    """A tool that a connector's server offers. An admin can change only its policy."""

    connector = models.ForeignKey(Connector, models.CASCADE, "discovered", db_index=False)
    key = models.CharField(max_length=500)  # what the server calls it
    route = models.CharField(max_length=500, blank=True)  # such as `GET /pets/{id}`
    name = models.CharField(max_length=128)
    description = models.TextField(blank=True)
    definition = JsonField(default=dict)
    digest = models.CharField(max_length=64)
    problem = models.TextField(blank=True)  # why it cannot be used
    is_default = models.BooleanField(default=False)  # used until the admin picks operations
    own_settings = models.BooleanField(default=False, help_text="If not, the connector's apply.")
    # It is new or has changed since the admin last said what needs approval.
    needs_review = models.BooleanField(default=False)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("connector", "key"), name="one_discovery_per_key"),
        )

    def __str__(self) -> str:
        return self.name

    @property
    def governor(self) -> ToolSource:
        """The row whose settings apply."""
        return self if self.own_settings else self.connector

    @property
    def policy_in_effect(self) -> Policy:
        """A tool with its own settings still sends the user's token if its connector does."""
        policy = self.governor.policy
        if policy.user_token or not self.connector.user_token:
            return policy
        return msgspec.structs.replace(policy, user_token=self.connector.user_token)

    @property
    def policy_for_writes(self) -> Policy:
        policy = self.policy_in_effect
        if self.needs_review:
            return msgspec.structs.replace(policy, requires_approval=True, idempotent=False)
        if not self.governor.lets_writes_pass:
            return msgspec.structs.replace(policy, requires_approval=True)
        return policy

    def settings_in_effect(self) -> dict[str, Any]:
        """The policy fields that apply now. The tool's own settings start as a copy of these."""
        return {name: getattr(self.governor, name) for name in Policy.__struct_fields__}
