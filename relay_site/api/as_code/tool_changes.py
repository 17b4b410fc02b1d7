"""How the tools of one catalog are guarded less than those of another.

Catalogs hold the policies that are in effect, so this also finds what no single entry shows: a
renamed tool, a changed lookup tool, and a tool that inherits a looser policy from its connector.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from relay_site.api.as_code.sections import Key
from skills_app.catalog import Catalog
from skills_app.configuration.loosening import loosened_by
from skills_app.models import Connector, Tool
from skills_app.tools.base import LiveTool

# The kind and the key of the entry that a finding belongs to, the tool's name, and the finding.
Finding = tuple[str, Key, str, str]


def loosened_tools(before: Catalog, after: Catalog) -> Iterator[Finding]:
    comparison = _Comparison(before, after)
    for name in sorted(before.tools.keys() | after.tools.keys()):
        source = after.sources.get(name) or before.sources.get(name)
        for reason in comparison.reasons(name):
            if isinstance(source, Tool):
                yield "tool", (name,), name, reason
            elif isinstance(source, Connector):
                yield "connector", (source.slug,), name, reason
    for slug in before.connectors.keys() & after.connectors.keys():
        old, new = before.connectors[slug].policy, after.connectors[slug].policy
        for reason in (*loosened_by(old, new, writes=True), *loosened_by(old, new, writes=False)):
            yield "connector", (slug,), "", reason


class _Comparison:
    def __init__(self, before: Catalog, after: Catalog) -> None:
        self._before, self._after = before, after
        self._has_new_tools = bool(after.tools.keys() - before.tools.keys())
        self._by_address: dict[str, list[LiveTool]] = defaultdict(list)
        for tool in before.tools.values():
            self._by_address[_address(tool)].append(tool)
        # For each tool, those whose policy looks it up, and those whose expressions quote its name.
        self._readers: dict[str, list[str]] = defaultdict(list)
        self._watchers: dict[str, list[str]] = defaultdict(list)
        for name, tool in after.tools.items():
            for lookup in tool.spec.policy.lookups.values() if name in before.tools else ():
                self._readers[lookup.tool].append(name)
            for expression in tool.spec.expressions:
                for quoted in re.findall(r"""["']([\w.-]+)["']""", expression):
                    if "session" in expression:
                        self._watchers[quoted].append(name)

    def reasons(self, name: str) -> Iterator[str]:
        old, new = self._before.tools.get(name), self._after.tools.get(name)
        if old and new:
            yield from _loosened(old, new)
        elif new:
            yield from self._added(new)
        elif old:
            yield from self._removed(old)
        if (readers := self._readers.get(name)) and old and self._answers_differently(name):
            yield f"It changes, and the policy of {_some(readers)} relies on it as a lookup."

    def _answers_differently(self, name: str) -> bool:
        old, new = self._before.tools[name], self._after.tools.get(name)
        if not new or (old.target, old.secrets) != (new.target, new.secrets):
            return True
        return (old.spec.policy, old.spec.input_schema) != (new.spec.policy, new.spec.input_schema)

    def _added(self, tool: LiveTool) -> Iterator[str]:
        policy = tool.spec.policy
        is_open = policy.requires_approval is False or (
            policy.approval_rule and not policy.requires_approval
        )
        if tool.spec.effects != "none" and is_open:
            yield "It is new, and can change data without approval."
        for twin in self._by_address.get(_address(tool), [])[:10]:
            reasons = list(_loosened(twin, tool, is_same_tool=False))
            if twin.spec.policy.limits:
                reasons.append("Its calls do not count towards that tool's limits.")
            for each in reasons:
                yield f"It has the address of {twin.spec.name}. {each}"

    def _removed(self, tool: LiveTool) -> Iterator[str]:
        if not self._has_new_tools:
            return
        policy = tool.spec.policy
        if policy.limits:
            yield "If a new tool takes its place, the totals of its limits start from zero."
        elif tool.spec.expressions or policy.redact or policy.reviewers or policy.requires_approval:
            yield "If a new tool takes its place, check that it has the same policy."
        if watchers := self._watchers.get(tool.spec.name):
            yield f"The policy of {_some(watchers)} looks for its name in `session.tools`."


def _loosened(old: LiveTool, new: LiveTool, *, is_same_tool: bool = True) -> Iterator[str]:
    if old.spec.effects != "none" and new.spec.effects not in (old.spec.effects, "some"):
        yield "It could change data, and now counts as read-only."
    elif is_same_tool and old.spec.effects == "none" != new.spec.effects:
        yield "It was read-only, and can now change data."
    yield from loosened_by(old.spec.policy, new.spec.policy, writes=old.spec.effects != "none")


def _address(tool: LiveTool) -> str:
    """Where its calls go, whatever its parameters are called."""
    return re.sub(r"\{[^{}/]*\}", "{}", tool.target)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more
