"""The rules for configuration that depend on the tenant's other rows, or on the stored row.

A rule about one value alone is a validator on the model's field.
"""

from collections import ChainMap
from collections.abc import Callable
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db.models import Model, UniqueConstraint

from sessions_app.models import ApiKey, Configuration, IdentityProvider
from skills_app.catalog import live_tools
from skills_app.configuration.policies import check_policy
from skills_app.configuration.shared_catalog import stored_catalog
from skills_app.models import Agent, Connector, DiscoveredTool, Skill, Tool
from skills_app.skill_versions import skill_named
from skills_app.tools.connectors.base import connector_types

MAX_GUARDRAIL_CHARACTERS = 8000

# A rule gets the row to check, and that row as it is stored, or None if it is new.
# It raises a ValidationError that is keyed by field.
Rule = Callable[[Any, Any], None]

_rules: list[tuple[type[Model], Rule, bool, bool]] = []


def rule(
    model: type[Model], *, early: bool = False, reads_catalog: bool = False
) -> Callable[[Rule], Rule]:
    """Register a rule for a model's rows. Rules run in the order of their registration.

    An `early` rule also runs once something else is wrong, so that a form shows all its errors.
    For a batch of rows, one that `reads_catalog` runs after all of them have been saved.
    """

    def register(check: Rule) -> Rule:
        _rules.append((model, check, early, reads_catalog))
        return check

    return register


def check_rules(
    row: Model, stored: Model | None, *, only_early: bool, reading_catalog: bool | None = None
) -> None:
    """`reading_catalog` picks the rules that do, or those that do not. None picks all."""
    problems: dict[str, Any] = {}
    for model, check, early, reads_catalog in _rules:
        if reading_catalog not in (None, reads_catalog):
            continue
        if isinstance(row, model) and (early or not (only_early or problems)):
            try:
                check(row, stored)
            except ValidationError as error:
                problems = error.update_error_dict({}) | problems
    if problems:
        raise ValidationError(problems)


@rule(ApiKey, early=True)
def _key_name_is_free(key: ApiKey, stored: ApiKey | None) -> None:
    is_renamed = stored is None or stored.name != key.name
    if is_renamed and ApiKey.objects.filter(app=key.app_id, name=key.name, revoked_at=None):
        raise ValidationError({"name": "Another of this app's keys has this name."})


@rule(Skill, early=True, reads_catalog=True)
def _skill_is_usable(skill: Skill, stored: Any) -> None:
    catalog, problems = stored_catalog(skill.tenant), {}
    for field, known in (("tool_names", catalog.tools), ("connector_ids", catalog.connectors)):
        if missing := [name for name in getattr(skill, field) if name not in known]:
            problems[field] = f"Not found: {', '.join(missing)}."
    if taken := _client_tool_names(skill) & catalog.tools.keys():
        problems["client_tools"] = f"There is already a tool named {min(taken)}."
    if sum(map(len, skill.guardrails)) > MAX_GUARDRAIL_CHARACTERS:
        problems["guardrails"] = f"At most {MAX_GUARDRAIL_CHARACTERS:,} characters in all."
    if problems:
        raise ValidationError(problems)


def _client_tool_names(skill: Skill) -> set[str]:
    """An early rule may be given a value that failed its validation."""
    tools = skill.client_tools if isinstance(skill.client_tools, list) else []
    return {str(each.get("name")) for each in tools if isinstance(each, dict)}


@rule(Agent)
def _agent_fits_its_kind(agent: Agent, stored: Agent | None) -> None:
    if stored and stored.kind != agent.kind:
        raise ValidationError({"kind": "An agent's kind cannot change. Delete it first."})
    if agent.is_hosted and not agent.skills:
        raise ValidationError({"skills": "A hosted agent needs at least one skill."})
    known = {skill.name: skill for skill in agent.tenant.skills.all()} if agent.skills else {}
    if missing := [name for name in agent.skills if not skill_named(name, known)]:
        raise ValidationError({"skills": f"Not found: {', '.join(missing)}."})


@rule(Connector)
def _config_fits_its_type(connector: Connector, stored: Connector | None) -> None:
    if stored and stored.type != connector.type:
        raise ValidationError({"type": "A connector's type cannot change. Delete it first."})
    if connector.type not in connector_types():
        raise ValidationError({"type": f"Choose one of: {', '.join(connector_types())}."})
    try:
        connector_types()[connector.type].parse(connector.config)
    except ValidationError as error:
        raise ValidationError({"config": error.messages}) from None


@rule(Tool, early=True, reads_catalog=True)
@rule(Connector, reads_catalog=True)
def _tool_names_are_free(source: Tool | Connector, stored: Any) -> None:
    catalog, field = stored_catalog(source.tenant), "name" if isinstance(source, Tool) else "slug"
    of_clients = {name for skill in catalog.skills.values() for name in _client_tool_names(skill)}
    sources = ChainMap(catalog.sources, dict.fromkeys(of_clients))
    # In a batch the row is saved already, so the catalog may have it in the place of another.
    hidden = of_clients | catalog.repeated_names if stored is None else ()
    for tool in live_tools(source):
        if tool.spec.name in hidden or sources.get(tool.spec.name, source) != source:
            raise ValidationError({field: f"There is already a tool named {tool.spec.name}."})


@rule(IdentityProvider)
def _identity_provider_locks_nobody_out(provider: IdentityProvider, stored: Any) -> None:
    if stored is None and IdentityProvider.objects.filter(tenant=provider.tenant):
        raise ValidationError({NON_FIELD_ERRORS: "There is a provider already. Change that one."})
    if stored and stored.issuer != provider.issuer and (why := provider.why_it_must_stay()):
        raise ValidationError({"issuer": why})


# A form with invalid fields shows a tool's policy problems too. A connector's may have no config.
rule(Tool, early=True, reads_catalog=True)(check_policy)
rule(Connector, reads_catalog=True)(check_policy)
rule(DiscoveredTool, reads_catalog=True)(check_policy)


@rule(Configuration, early=True)
def _is_unique_in_tenant(row: Configuration, stored: Any) -> None:
    noun = row._meta.verbose_name
    for constraint in row._meta.constraints:
        if isinstance(constraint, UniqueConstraint) and "tenant" in constraint.fields:
            try:
                constraint.validate(type(row), row)
            except ValidationError:
                if (field := constraint.fields[-1]) != "tenant":
                    raise ValidationError({field: f"Another {noun} has this."}) from None
                problem = f"This tenant already has its one {noun}. Change that one."
                raise ValidationError({NON_FIELD_ERRORS: problem}) from None
