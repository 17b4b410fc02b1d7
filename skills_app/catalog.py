"""A tenant's whole configuration at one revision, held in memory so that a run needs no queries."""

import copy
import functools
import threading

from cachetools import LRUCache

from sessions_app.auth.callers import Caller
from sessions_app.errors import RelayError, invalid, not_found
from sessions_app.models import App, Scope, Tenant
from sessions_app.models.keys import RUN_SCOPES
from skills_app.knowledge.tool import SEARCH
from skills_app.models import Agent, Connector, ModelPolicy, ModelProvider, Skill, Tool
from skills_app.models.tools import ToolSource
from skills_app.plans import Plan, plan_of
from skills_app.skill_versions import skill_named
from skills_app.tools.base import LiveTool, ToolSpec
from skills_app.tools.connectors.base import config_of
from skills_app.tools.http import HttpTool
from skills_app.tools.python import python_tools

MAX_PLANS = 256


def live_tools(source: Tool | Connector) -> list[LiveTool]:
    """The tools that a row provides, ready to be called."""
    if isinstance(source, Tool):
        return [HttpTool(source)]
    found = list(source.picked().order_by("name")) if source.discovered_at else []
    return config_of(source).tools(source, found)


class Catalog:
    def __init__(self, tenant: Tenant) -> None:
        self.tenant = tenant
        self.skills = {skill.name: skill for skill in tenant.skills.order_by("name")}
        self.agents = {each.agent_id: each for each in tenant.agents.order_by("agent_id")}
        self.apps = tenant.apps.in_bulk()
        self.connectors = {each.slug: each for each in tenant.connectors.order_by("slug")}
        groups = tenant.reviewergroups.values_list("name", "members")
        self.reviewer_groups = {name: tuple(user_ids) for name, user_ids in groups}
        self.providers = ModelProvider.seen_by(tenant)
        self.model_policies = ModelPolicy.seen_by(tenant)
        budgets = tenant.apikeys.exclude(budget_usd=None).values_list("id", "budget_usd")
        self.key_budgets = dict(budgets)
        # Each key's id, with each scope for which it may have no runs.
        self.revoked_keys = {
            (key.pk, scope)
            for key in tenant.apikeys.only("tenant", "scopes", "revoked_at")
            for scope in RUN_SCOPES
            if not key.allows(scope)
        }
        self.tools: dict[str, LiveTool] = {tool.spec.name: tool for tool in python_tools(tenant)}
        self._versions: dict[str, Skill] = {}
        # This loads the versions that agents name, which a plan reads after its rollback.
        named = [self.skill_named(name) for agent in self.agents.values() for name in agent.skills]
        if any(skill and skill.collections for skill in (*self.skills.values(), *named)):
            self.tools[SEARCH.spec.name] = SEARCH
        # The row behind each tool. Python tools have none.
        self.sources: dict[str, ToolSource | None] = dict.fromkeys(self.tools)
        self.repeated_names: set[str] = set()  # The last tool of such a name hides the others.
        rows: list[Tool | Connector] = [*self.connectors.values(), *tenant.tools.order_by("name")]
        for source in rows:
            for tool in live_tools(source):
                if tool.spec.name in self.tools:
                    self.repeated_names.add(tool.spec.name)
                self.tools[tool.spec.name], self.sources[tool.spec.name] = tool, source
        self._plans: dict[tuple[tuple[str, int, bool], ...], Plan] = {}

    @functools.cached_property
    def specs(self) -> dict[str, ToolSpec]:
        return {name: tool.spec for name, tool in self.tools.items()}

    def skill_named(self, name: str) -> Skill | None:
        """`name@3` is version 3 of the skill. The first use of a version makes a query."""
        if skill := self.skills.get(name) or self._versions.get(name):
            return skill
        if (skill := skill_named(name, self.skills)) and len(self._versions) < MAX_PLANS:
            self._versions[name] = skill
        return skill

    def skills_named(self, names: list[str]) -> list[Skill]:
        skills: dict[str, Skill] = {}
        for name in names:
            if not (skill := self.skill_named(name)):
                raise not_found("skill", name)
            if skills.setdefault(skill.name, skill).version != skill.version:
                raise invalid("skills", f"Name only one version of {skill}.")
        return list(skills.values())

    def skills_for(self, caller: Caller, names: list[str]) -> list[Skill]:
        """The named skills or, with no names, the defaults that the caller's app may use."""
        app = caller.app
        if not names:
            return [each for each in self.skills.values() if each.is_default and each.allows(app)]
        for skill in (skills := self.skills_named(names)):
            if not skill.allows(app):
                raise RelayError("forbidden", f"The app {app} may not use the skill {skill}.")
        may_configure = Scope.MANAGE in caller.scopes or app.is_playground
        return skills if may_configure else list(map(self._narrowed, skills))

    def _narrowed(self, version: Skill) -> Skill:
        """The version without the tools and collections that its skill has lost since."""
        if version is (now := self.skills[version.name]):
            return version
        narrowed, kept = copy.copy(version), {tool.spec.name for tool in self.tools_of([now])}
        names = (tool.spec.name for tool in self.tools_of([version]) if tool is not SEARCH)
        narrowed.tool_names, narrowed.connector_ids = [each for each in names if each in kept], []
        narrowed.collections = [each for each in version.collections if each in now.collections]
        kept = {each["name"] for each in now.client_tools}
        narrowed.client_tools = [each for each in version.client_tools if each["name"] in kept]
        narrowed.is_narrowed = True
        return narrowed

    def agent_for(self, app: App, agent_id: str) -> Agent:
        if not (agent := self.agents.get(agent_id)):
            raise not_found("agent", agent_id)
        if not agent.allows(app):
            raise RelayError("forbidden", f"The app {app} may not reach the agent {agent_id}.")
        return agent

    def skills_of(self, agent: Agent) -> list[Skill]:
        """A hosted agent's skills. The agent's `allowed_apps` applies, and theirs is ignored."""
        return self.skills_named(agent.skills)

    def plan(self, skills: list[Skill]) -> Plan:
        key = tuple((skill.name, skill.version, skill.is_narrowed) for skill in skills)
        if not (plan := self._plans.get(key)):
            if len(self._plans) >= MAX_PLANS:
                self._plans.clear()
            specs = [tool.spec for tool in self.tools_of(skills)]
            plan = self._plans[key] = plan_of(self.tenant.pk, skills, specs, self.tools)
        return plan

    def tools_of(self, skills: list[Skill]) -> list[LiveTool]:
        names = {name for skill in skills for name in skill.tool_names}
        slugs = {slug for skill in skills for slug in skill.connector_ids}
        connectors = {each for slug, each in self.connectors.items() if slug in slugs}
        searches = any(skill.collections for skill in skills)
        return [
            tool
            for name, tool in self.tools.items()
            if name in names or self.sources[name] in connectors or (searches and tool is SEARCH)
        ]


_catalogs: LRUCache[int, Catalog] = LRUCache(2000)
_lock = threading.Lock()


def catalog_of(tenant_id: int, revision: int) -> Catalog:
    """The tenant's catalog at this revision or a later one."""
    with _lock:
        catalog = _catalogs.get(tenant_id)
    if catalog is None or catalog.tenant.revision < revision:
        # The revision is read first, so the rows are never older than it says.
        catalog = Catalog(Tenant.objects.get(pk=tenant_id))
        with _lock:
            _catalogs[tenant_id] = catalog
    return catalog


def present_catalog(tenant_id: int) -> Catalog:
    """The tenant's catalog as the database has it at this moment."""
    return catalog_of(
        tenant_id, Tenant.objects.values_list("revision", flat=True).get(pk=tenant_id)
    )
