"""The policies of discovered tools, as the document and a connector's own routes hold them."""

import copy
from typing import Any

from django.core.exceptions import ValidationError

from relay_site.api.as_code.problems import Problems
from relay_site.api.as_code.sections import Entry, Section
from relay_site.api.configuration import tools
from relay_site.api.fields import Text
from sessions_app.auth.callers import Caller
from sessions_app.lib.jsontext import Json
from sessions_app.models import Tenant
from skills_app.configuration import service as configuration
from skills_app.configuration.discovery.store import WITHDRAWN
from skills_app.configuration.shared_catalog import checking_together
from skills_app.models import Connector, DiscoveredTool


class OperationPolicySerializer(tools.PolicySerializer):
    operation = Text(source="key", help_text="What the connector's server calls the tool.")

    class Meta:
        model = DiscoveredTool
        fields: Any = ("operation", *tools.POLICY_FIELDS)
        validators = ()


class _OwnSettingsSerializer(OperationPolicySerializer):
    connector_id = Text(source="connector.slug")

    class Meta(OperationPolicySerializer.Meta):
        fields = ("connector_id", *OperationPolicySerializer.Meta.fields)


class DiscoveredTools(Section):
    """The discovered tools that have settings of their own.

    They are found by operation, because a name can differ from one tenant to another.
    """

    key, serializer_class, noun = "discovered_tools", _OwnSettingsSerializer, "discovered_tool"
    named_by = ("connector_id", "operation")

    def _offered(self) -> Any:
        return self.tenant.discoveredtools.exclude(problem=WITHDRAWN).select_related("connector")

    def rows(self) -> list[Any]:
        return list(self._offered().filter(own_settings=True))

    def build(self, values: Json, stored: Entry | None) -> Entry:
        slug, key = values["connector"]["slug"], values["key"]
        if not (row := stored.row if stored else self._find(slug, key)):
            raise ValidationError({"key": f"No connector {slug} has discovered {key}."})
        before, own = row.settings_in_effect(), copy.copy(row)
        own.own_settings = True
        settings = {name: value for name, value in values.items() if name != "connector"}
        entry = super().build(settings, Entry(own, {}, {}))
        if any(before[n] != getattr(entry.row, n) for n in ("requires_approval", "approval_rule")):
            entry.row.needs_review = False
        return entry

    def _find(self, slug: str, key: str) -> DiscoveredTool | None:
        return self._offered().filter(connector__slug=slug, key=key).first()

    def remove(self, row: DiscoveredTool) -> None:
        """The tool follows its connector's settings again."""
        configuration.update(row, {"own_settings": False}, actor=self.caller.actor)


def policies_of(connector: Connector) -> list[Json]:
    rows = connector.operations().filter(own_settings=True).exclude(problem=WITHDRAWN)
    return list(OperationPolicySerializer(rows.order_by("key"), many=True).data)


def save_policies(caller: Caller, connector: Connector, given: list[Json], hint: str) -> None:
    """Call this in a transaction that holds the tenant's lock. Tools that are not listed stay.

    Raises RelayError, which names every problem, and gives the hint for a tool that is unknown.
    """
    section, problems = DiscoveredTools(caller, {}), Problems(())
    stored, known = section.stored(), set(connector.discovered.values_list("key", flat=True))
    seen: set[str] = set()
    changed: dict[tuple[str, str], tuple[Entry, Entry | None]] = {}
    for number, fields in enumerate(given):
        fields = fields | {"connector_id": connector.slug}
        key = section.key_of(fields)
        place, name, old = f"{section.key}.{number}", key[1][:100], stored.get(key)
        with problems.noting(section, place, name):
            values = section.parse(fields, old)
            if values["key"] not in known:
                raise ValidationError({"key": f"The connector has not discovered it. {hint}"})
            if values["key"] in seen:
                raise ValidationError({"key": "It is listed twice."})
            seen.add(values["key"])
            new = section.build(values, old)
            if not old or new.changed_from(old):
                section.check(new)
                changed[place, name] = new, old
    problems.raise_any()
    section.save(list(changed.values()))
    with checking_together(Tenant.objects.get(pk=caller.tenant.pk)):
        for (place, name), (new, old) in changed.items():
            with problems.noting(section, place, name):
                configuration.check_saved(new.row, old and old.row, has_removals=False)
    problems.raise_any()
