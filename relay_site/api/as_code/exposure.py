"""What a new skill or agent puts within callers' reach."""

from collections import defaultdict
from collections.abc import Iterator

from relay_site.api.as_code.tool_changes import Finding, can_write_unapproved, listed
from skills_app.catalog import Catalog
from skills_app.models import Agent, Skill
from skills_app.tools.base import LiveTool


def exposed_tools(before: Catalog, after: Catalog) -> Iterator[Finding]:
    """The findings for entries that are new. `loosening.py` marks one that gains tools or apps."""
    restricted = _restricted_tools(before)
    for kind, old, new in (
        ("skill", before.skills, after.skills),
        ("agent", before.agents, after.agents),
    ):
        for name in sorted(new.keys() - old.keys()):
            tools, apps = _tools_of(after, new[name]), new[name].allowed_apps
            if apps == []:
                continue
            if writes := [each.spec.name for each in tools if can_write_unapproved(each)]:
                reason = f"It offers {listed(writes)}, which can change data without approval."
                yield kind, (name,), "", reason
            known = (each.spec.name for each in tools if each.spec.name in restricted)
            if wider := [e for e in known if apps is None or not restricted[e].issuperset(apps)]:
                yield kind, (name,), "", f"It offers {listed(wider)} to more apps than before."


def _restricted_tools(catalog: Catalog) -> dict[str, set[str]]:
    """The tools that only some apps can reach, each with the names of those apps."""
    apps: dict[str, set[str]] = defaultdict(set)
    open_to_all: set[str] = set()
    rows: list[Skill | Agent] = [*catalog.skills.values(), *catalog.agents.values()]
    for row in rows:
        for tool in _tools_of(catalog, row):
            if row.allowed_apps is None:
                open_to_all.add(tool.spec.name)
            apps[tool.spec.name].update(row.allowed_apps or ())
    return {name: each for name, each in apps.items() if name not in open_to_all}


def _tools_of(catalog: Catalog, row: Skill | Agent) -> list[LiveTool]:
    if isinstance(row, Skill):
        return catalog.tools_of([row])
    return catalog.tools_of([skill for name in row.skills if (skill := catalog.skill_named(name))])
