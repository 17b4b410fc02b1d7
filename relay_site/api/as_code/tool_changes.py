"""How the tools of one catalog are guarded less than those of another.

Catalogs hold the policies that are in effect, so this also finds what no single entry shows: a
renamed tool, a changed lookup tool, and a tool that inherits a looser policy from its connector.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from relay_site.api.as_code.sections import Key
from skills_app.catalog import Catalog
from skills_app.configuration.loosening import loosened_by
from skills_app.models import Connector, Tool
from skills_app.tools.base import LiveTool

# The kind and the key of the entry that a finding belongs to, the tool's name, and the finding.
Finding = tuple[str, Key, str, str]

ANY_METHOD = "*"
MAX_TWINS = 10
# An HTTP tool's target is `POST url`, and that of a connector's operation is `base POST /path …`.
_HTTP_TARGET = re.compile(r"(?:(?P<base>\S+) )?(?P<method>[A-Z]{3,7}) (?P<rest>\S+)")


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
    for slug in after.connectors.keys() - before.connectors.keys():
        # Its server may not have answered, so there may be no tools to judge it by.
        if (row := after.connectors[slug]).lets_writes_pass and row not in after.sources.values():
            yield "connector", (slug,), "", "Its tools may change data without approval."


def can_write_unapproved(tool: LiveTool) -> bool:
    policy = tool.spec.policy
    has_only_rule = bool(policy.approval_rule and not policy.requires_approval)
    return tool.spec.effects != "none" and (policy.requires_approval is False or has_only_rule)


class _Comparison:
    def __init__(self, before: Catalog, after: Catalog) -> None:
        self._before, self._after = before, after
        self._has_new_tools = bool(after.tools.keys() - before.tools.keys())
        self._by_address: dict[tuple[str, str], list[LiveTool]] = defaultdict(list)
        self._general: list[tuple[str, LiveTool]] = []  # Each `call_<id>`, with its base URL.
        for tool in before.tools.values():
            method, url = _address(tool)
            self._by_address[method, url].append(tool)
            if method == ANY_METHOD:
                self._general.append((url, tool))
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
            yield f"It changes, and the policy of {listed(readers)} relies on it as a lookup."

    def _answers_differently(self, name: str) -> bool:
        old, new = self._before.tools[name], self._after.tools.get(name)
        if not new or (old.target, old.secrets) != (new.target, new.secrets):
            return True
        return (old.spec.policy, old.spec.input_schema) != (new.spec.policy, new.spec.input_schema)

    def _added(self, tool: LiveTool) -> Iterator[str]:
        if can_write_unapproved(tool):
            yield "It is new, and can change data without approval."
        bypassed = ((twin, _bypassed(twin, tool)) for twin in self._twins_of(tool))
        for twin, reasons in islice((each for each in bypassed if each[1]), MAX_TWINS):
            for each in reasons:
                yield f"It reaches the address of {twin.spec.name}. {each}"

    def _twins_of(self, tool: LiveTool) -> list[LiveTool]:
        """The earlier tools that can send the same request. A `call_<id>` can send any."""
        method, url = address = _address(tool)
        if method == ANY_METHOD:
            known = self._by_address.items()
            return [each for (_, other), tools in known if _is_under(other, url) for each in tools]
        general = [each for base, each in self._general if _is_under(url, base)]
        return self._by_address.get(address, []) + general

    def _removed(self, tool: LiveTool) -> Iterator[str]:
        if not self._has_new_tools:
            return
        policy = tool.spec.policy
        if policy.limits:
            yield "If a new tool takes its place, the totals of its limits start from zero."
        elif tool.spec.expressions or policy.redact or policy.reviewers or policy.requires_approval:
            yield "If a new tool takes its place, check that it has the same policy."
        if watchers := self._watchers.get(tool.spec.name):
            yield f"The policy of {listed(watchers)} looks for its name in `session.tools`."


def _loosened(old: LiveTool, new: LiveTool) -> Iterator[str]:
    if old.spec.effects != "none" and new.spec.effects not in (old.spec.effects, "some"):
        yield "It could change data, and now counts as read-only."
    elif old.spec.effects == "none" != new.spec.effects:
        yield "It was read-only, and can now change data."
    yield from loosened_by(old.spec.policy, new.spec.policy, writes=old.spec.effects != "none")


def _bypassed(old: LiveTool, new: LiveTool) -> list[str]:
    """The parts of the old tool's policy that a call avoids by going through the new one."""
    writes = "none" not in (old.spec.effects, new.spec.effects)
    reasons = list(loosened_by(old.spec.policy, new.spec.policy, writes=writes))
    if old.spec.policy.limits:
        reasons.append("Its calls do not count towards that tool's limits.")
    return reasons


def _address(tool: LiveTool) -> tuple[str, str]:
    """The method and the URL of its calls, without what a server may ignore in them."""
    if tool.spec.effects == "by_method":
        method, url = ANY_METHOD, tool.target
    elif found := _HTTP_TARGET.match(tool.target):
        method, url = found["method"], (found["base"] or "").rstrip("/") + found["rest"]
    else:
        return "", tool.target
    path = re.split(r"[?#]", url)[0]
    return method, re.sub(r"\{[^{}/]*\}", "{}", path).rstrip("/").lower()


def _is_under(url: str, base: str) -> bool:
    return f"{url}/".startswith(f"{base}/")


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more
