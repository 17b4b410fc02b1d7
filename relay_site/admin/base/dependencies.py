"""What depends on a row of configuration, and what depends on something that is gone.

Skills, agents and policies refer to other rows by name, so the database cannot protect them. The
page that deletes a row lists its `dependents_of`, and Home lists the `missing_dependencies`.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.text import Truncator

from relay_site.admin.base.rendering import url_of
from runs_app.providers.base import Model
from runs_app.registry.configured import configured_from
from runs_app.registry.tenant_models import ModelRegistry
from sessions_app.models import IdentityProvider, Tenant
from skills_app.catalog import Catalog, present_catalog
from skills_app.configuration.provisioning import is_only_way_in
from skills_app.knowledge.models import Document
from skills_app.knowledge.service import collection_names
from skills_app.models import (
    Connector,
    ModelPolicy,
    ModelProvider,
    ReviewerGroup,
    Skill,
    Tier,
    Tool,
)
from skills_app.skill_versions import split

MAX_NAMES = 20

# Something that can be referred to: its kind and its name, such as ("tool", "refund").
Target = tuple[str, str]


class Finding(NamedTuple):
    text: str
    link: str = ""  # The page on which to put it right.


class _Reference(NamedTuple):
    subject: str  # The start of a sentence, such as "The skill billing uses".
    row: Any  # The row that refers. A Python tool has none.
    target: Target

    def finding(self, ending: str = "") -> Finding:
        text = f"{self.subject} the {' '.join(self.target)}{ending}."
        return Finding(text, url_of(self.row) if self.row else "")


def dependents_of(row: Any) -> list[Finding]:
    """What would stop working, or work differently, if the row were deleted."""
    if isinstance(row, ModelProvider):
        return dependents_of_models(row, None)
    if isinstance(row, IdentityProvider):
        return _locked_out_without(row)
    if not isinstance(row, Tool | Connector | Skill | ReviewerGroup | Document):
        return []
    catalog = present_catalog(row.tenant_id)
    return _dependents(catalog, _targets_of(row, catalog), apart_from=row)


def dependents_of_tools(tenant: Tenant, names: set[str]) -> list[Finding]:
    """What would stop working if the tenant no longer had these tools."""
    return _dependents(present_catalog(tenant.pk), {("tool", name) for name in names})


def missing_dependencies(tenant: Tenant) -> list[Finding]:
    catalog = present_catalog(tenant.pk)
    available: dict[str, Any] = {
        "tool": catalog.tools,
        "connector": catalog.connectors,
        "skill": catalog.skills,
        "reviewer group": catalog.reviewer_groups,
        "collection": set(collection_names(tenant)),
    }
    return _missing_models(catalog) + [
        each.finding(", which has no documents" if kind == "collection" else ", which is gone")
        for each in dict.fromkeys(_references(catalog))
        for kind, name in [each.target]
        if name not in available[kind]
    ]


def _locked_out_without(provider: IdentityProvider) -> list[Finding]:
    identities = provider.identities.current().select_related("user").order_by("user__username")
    if not (names := [str(each.user) for each in identities if is_only_way_in(each)]):
        return []
    listed = Truncator(", ".join(names)).words(MAX_NAMES)
    text = f"These people would lose their accounts, even if you add the provider again: {listed}"
    return [Finding(text)]


def _dependents(catalog: Catalog, targets: set[Target], apart_from: Any = None) -> list[Finding]:
    findings = [
        each.finding()
        for each in dict.fromkeys(_references(catalog))
        if each.target in targets and not (each.row and each.row == apart_from)
    ]
    tools = [name for kind, name in targets if kind == "tool"]
    if count := catalog.tenant.approvals.filter(status="pending", name__in=tools).count():
        calls = f"{count:,} waiting call{pluralize(count)}"
        findings.append(Finding(f"{calls} could no longer be approved."))
    return findings


def _targets_of(row: Any, catalog: Catalog) -> set[Target]:
    match row:
        case Connector():
            tools = {("tool", name) for name, source in catalog.sources.items() if source == row}
            return {("connector", row.slug), *tools}
        case Document():
            others = Document.objects.filter(tenant=row.tenant, collection=row.collection)
            return set() if others.exclude(pk=row.pk).exists() else {("collection", row.collection)}
    return {(str(row._meta.verbose_name), row.name)}


def _references(catalog: Catalog) -> Iterator[_Reference]:
    for skill in catalog.skills.values():
        for kind, names in (
            ("tool", skill.tool_names),
            ("connector", skill.connector_ids),
            ("collection", skill.collections),
        ):
            yield from (_Reference(f"The skill {skill} uses", skill, (kind, n)) for n in names)
    for agent in catalog.agents.values():
        for name in agent.skills:
            yield _Reference(f"The agent {agent} runs", agent, ("skill", split(name)[0]))
    for name, tool in catalog.tools.items():
        source, policy = catalog.sources[name], tool.spec.policy
        is_shared = isinstance(source, Connector) and (
            (policy.lookups, policy.rules, policy.limits)
            == (source.policy.lookups, source.policy.rules, source.policy.limits)
        )
        subject = f"The policy of the {f'connector {source}' if is_shared else f'tool {name}'}"
        for lookup in policy.lookups.values():
            yield _Reference(f"{subject} looks up facts with", source, ("tool", lookup.tool))
        for group in filter(None, (each.group for each in (*policy.rules, *policy.limits))):
            yield _Reference(f"{subject} asks", source, ("reviewer group", group))


# Models


def dependents_of_models(stored: ModelProvider, edited: ModelProvider | None) -> list[Finding]:
    """What uses a model that the edited provider no longer offers. None stands for deleting it."""
    kept, findings = edited and configured_from(edited), []
    for tenant, providers, policies, skills in _who_may_use(stored):
        changed = [edited if each.pk == stored.pk else each for each in providers]
        own = [each for each in policies if each.tenant == tenant]
        before = _models_in_use(ModelRegistry(providers, policies), own, skills)
        after = _models_in_use(ModelRegistry(list(filter(None, changed)), policies), own, skills)
        for use, model in before.items():
            if not model or model.provider_id != stored.pk:
                continue
            if (instead := after[use]) and kept and kept.model(model.api_name):
                continue
            outcome = f"would use {instead.name} instead" if instead else "would have none"
            text = f"{use.text} uses the model {model.name}, and {outcome}."
            is_own = tenant == stored.tenant
            findings.append(Finding(text, use.link) if is_own else Finding(f"{tenant}: {text}"))
    return findings


def _who_may_use(
    provider: ModelProvider,
) -> Iterator[tuple[Tenant | None, list[ModelProvider], list[ModelPolicy], list[Skill]]]:
    """Each tenant that sees the provider, with the providers, policies and skills that it has."""
    if tenant := provider.tenant:
        catalog = present_catalog(tenant.pk)
        yield tenant, catalog.providers, catalog.model_policies, list(catalog.skills.values())
        return
    providers = _by_tenant(ModelProvider.objects.select_related("tenant"))
    policies = _by_tenant(ModelPolicy.objects.select_related("tenant"))
    skills = _by_tenant(Skill.objects.only("tenant", "name", "preferred_tier"))
    yield None, providers[None], policies[None], []
    for each in Tenant.objects.all():
        pk = each.pk
        yield each, providers[pk] + providers[None], policies[pk] + policies[None], skills[pk]


def _by_tenant(rows: Any) -> dict[int | None, list[Any]]:
    found = defaultdict(list)
    for row in rows.order_by("pk"):
        found[row.tenant_id].append(row)
    return found


def _models_in_use(
    registry: ModelRegistry, policies: list[ModelPolicy], skills: list[Skill]
) -> dict[Finding, Model | None]:
    """Each skill, and each name in the policies, with the model that it gets."""
    names = {
        Finding(f"The skill {skill}", url_of(skill)): registry.name_for(skill.preferred_tier)
        for skill in skills
    }
    for policy in policies:
        link = reverse("admin:models" if policy.tenant_id else "admin:default-models")
        named = {f"{tier} tier": getattr(policy, tier) for tier in Tier.values}
        named["fallback"] = policy.fallback
        named |= {f"entry {name}": name for name in policy.allowed_models or ()}
        names |= {Finding(f"The model policy's {use}", link): n for use, n in named.items() if n}
    return {use: registry.find(name) for use, name in names.items()}


def _missing_models(catalog: Catalog) -> list[Finding]:
    registry = ModelRegistry(catalog.providers, catalog.model_policies)
    if registry.is_empty:
        text = "No model provider is set up, so no skill can answer."
        is_needed = catalog.skills and not catalog.tenant.is_demo
        return [Finding(text, url_of(ModelProvider, "add"))] if is_needed else []
    own = [each for each in catalog.model_policies if each.tenant_id]
    in_use = _models_in_use(registry, own, list(catalog.skills.values()))
    return [
        Finding(f"{use.text} needs a model that no provider offers.", reverse("admin:models"))
        for use, model in in_use.items()
        if not model
    ]
