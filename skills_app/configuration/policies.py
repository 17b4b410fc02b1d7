"""Checking the policy of a tool, a connector or a discovered tool, and finding what it names."""

from collections import defaultdict
from typing import Any

from django.core.exceptions import ValidationError

from skills_app.catalog import Catalog, live_tools
from skills_app.configuration.shared_catalog import is_in_batch, stored_catalog
from skills_app.models import Connector, DiscoveredTool, ReviewerGroup, Tool
from skills_app.models.tools import ToolSource
from skills_app.tools.base import Policy, ToolSpec
from skills_app.tools.connectors.base import config_of, type_of
from skills_app.tools.http import PLACEHOLDER, HttpTool
from skills_app.tools.policy_check.policies import (
    Known,
    Problem,
    groups_named_by,
    problems_of,
)
from skills_app.tools.policy_settings import SHAPES
from skills_app.tools.python import python_tools


def specs_of(row: ToolSource) -> list[ToolSpec]:
    """The tools that the row's policy is for. None are known before a connector's discovery."""
    if isinstance(row, DiscoveredTool):
        tools = [] if row.problem else config_of(row.connector).tools(row.connector, [row])
        return [tool.spec for tool in tools if tool.spec.name == row.name]
    if isinstance(row, Tool):
        return [HttpTool(row).spec]
    assert isinstance(row, Connector)
    stored = Connector.objects.filter(pk=row.pk).first()
    if not (stored and stored.discovered_at and stored.has_server_of(row)):
        if row.config.get("openApiUrl"):
            return []
        if not stored or type_of(row).refreshes_itself:
            return [tool.spec for tool in config_of(row).tools(row, [])]
    own = set(row.discovered.filter(own_settings=True).values_list("name", flat=True))
    return [tool.spec for tool in live_tools(row) if tool.spec.name not in own]


def known_in(catalog: Catalog) -> Known:
    return Known(catalog.specs, catalog.reviewer_groups)


def problems_in(row: ToolSource, policy: Policy | None = None) -> list[Problem]:
    """All that is wrong with the row's policy, or with another policy for the same tools."""
    policy = policy or row.policy
    placeholders = PLACEHOLDER.findall(row.url) if isinstance(row, Tool) else []
    if not (placeholders or policy.approval_rule or any(getattr(policy, name) for name in SHAPES)):
        return []
    known = known_in(stored_catalog(row.tenant))
    return problems_of(policy, specs_of(row), known, placeholders)


def check_policy(row: ToolSource, stored: Any) -> None:
    """Raise a ValidationError with the problems that saving the row would add.

    One that is already stored must not block another change. An earlier release may have accepted
    it, or a server may have changed its tools since.
    """
    if _has_malformed_field(row, stored) or not (found := problems_in(row)):
        return
    if isinstance(stored, Tool):
        before = problems_in(stored)
    else:
        before = problems_in(row, getattr(stored, "governor", stored).policy) if stored else []
    old, new = {(each.setting, each.subject) for each in before}, defaultdict(list)
    for each in found:
        if (each.setting, each.subject) not in old:
            new[each.setting].append(str(each))
    if new:
        raise ValidationError(dict(new))


def _has_malformed_field(row: ToolSource, stored: ToolSource | None) -> bool:
    """A form that has such a field reports it, and the policy is checked once it is corrected."""
    if is_in_batch():
        return False  # Its rows' fields were checked before the tenant was locked.
    read = {"input_schema", *Policy.__struct_fields__}
    names = {field.name for field in row._meta.fields}
    changed = {name for name in names & read if getattr(row, name) != getattr(stored, name, None)}
    try:
        row.clean_fields(exclude=names - changed)
    except ValidationError:
        return True
    return False


def tools_naming(group: ReviewerGroup) -> list[str]:
    """The tools and connectors whose policy names the group, including tools not now in use."""
    tenant = group.tenant
    own = tenant.discoveredtools.filter(own_settings=True).defer("definition")
    policies = [
        *((str(each), each.policy) for each in (*tenant.tools.defer("input_schema"), *own)),
        *((each.slug, each.policy) for each in tenant.connectors.all()),
        *((each.spec.name, each.spec.policy) for each in python_tools(tenant)),
    ]
    return sorted({name for name, policy in policies if group.name in groups_named_by(policy)})
