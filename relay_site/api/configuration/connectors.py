"""`/v1/connectors`."""

from typing import Any

from django.core.exceptions import ValidationError

from relay_site.api.configuration.base import Configure
from relay_site.api.configuration.tools import POLICY_FIELDS, PolicyShape
from relay_site.api.fields import Object, Text
from skills_app.models import Connector


class ConnectorShape(PolicyShape):
    id = Text(source="slug")
    config = Object()

    class Meta:
        model = Connector
        fields = ("id", "type", "name", "config", "requiresApproval", *POLICY_FIELDS)

    def apply(self, row: Connector, values: dict[str, Any]) -> None:
        if row.pk and values.get("type", row.type) != row.type:
            raise ValidationError({"type": "A connector's type cannot change. Delete it first."})
        if row.pk and "config" in values:
            try:
                values["config"] = row.kind.updated(row.config, values["config"])
            except ValidationError as error:
                raise ValidationError({"config": error.messages}) from None
        super().apply(row, values)

    def to_representation(self, row: Connector) -> dict[str, Any]:
        return super().to_representation(row) | {"config": row.kind.without_secrets(row.config)}


class Connectors(Configure):
    noun = "connector"
    serializer_class = ConnectorShape
    named_by = ("id", "slug")
    lookup_field = "slug"
