"""Updating a connector's stored tools to match what its server offers now."""

import re
from collections import defaultdict

import msgspec
from django.db import transaction
from django.utils import timezone

from sessions_app import changes, storage
from sessions_app.errors import RelayError
from skills_app.catalog import Catalog
from skills_app.configuration.policies import problems_in
from skills_app.models import Connector, DiscoveredTool
from skills_app.tools.base import ToolError
from skills_app.tools.connectors.base import Discovery, Finding

WITHDRAWN = "The server no longer offers it."

_NOT_IN_NAME = re.compile(r"[^a-zA-Z0-9_.-]+")


@transaction.atomic
def store(original: Connector, found: Discovery, actor: str, uploaded: str = "") -> str:
    """Returns a summary for the admin. `original` is the connector as discovery first read it."""
    original.tenant.lock()
    if not (connector := current(original)):
        raise ToolError("The connector was changed meanwhile. Refresh it again.")
    changed = _Merge(connector).apply(found.findings)
    if changed or not connector.discovered_at or connector.uploaded != uploaded:
        connector.discovered_at, connector.last_discovery = timezone.now(), changed
        connector.uploaded = uploaded
        if uploaded:
            for each in (connector, original):
                each.config.pop("openApiUrl", None)
        changes.save(connector, actor=actor)
    # A policy that was saved before the tools were known is checked against them now.
    problems = [f"Check its policy. {each}" for each in problems_in(connector)[:1]]
    return " ".join(filter(None, [_summary(connector, found.findings), found.note, *problems]))


def current(original: Connector) -> Connector | None:
    """The stored connector, or None if it was deleted or reconfigured since it was read."""
    now = Connector.objects.filter(pk=original.pk).first()
    return now if now and now.has_server_of(original) else None


class _Merge:
    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._rows = {row.key: row for row in connector.discovered.defer("definition")}
        sources = Catalog(connector.tenant).sources
        self._others = {name for name, source in sources.items() if source != connector}
        # Unused tools count too, because the API finds a discovered tool by its name alone.
        self._taken = {*sources, *connector.tenant.discoveredtools.values_list("name", flat=True)}
        self._changes: dict[str, list[str]] = defaultdict(list)

    def apply(self, findings: list[Finding]) -> str:
        """Returns what has changed, if anything."""
        by_key = {each.key: each for each in reversed(findings)}
        left = [row for key, row in self._rows.items() if key not in by_key]
        # An operation whose id has changed keeps its name and its settings.
        renamed = {row.route: row for row in left if row.route}
        # The first release left a large API's tools out of use, and a refresh must not change that.
        written, is_default = [], all(row.is_default for row in self._rows.values())
        for key, finding in reversed(by_key.items()):
            row = self._rows.get(key) or renamed.pop(finding.route, None)
            if not row or (row.key, row.digest, row.problem) != _state(finding):
                row = row or self._new(finding, is_default=is_default)
                written.append(self._updated(row, finding))
        self._withdraw([row for row in left if row.key not in by_key and row.problem != WITHDRAWN])
        self._write(written)
        return " ".join(f"{kind}: {_some(names)}." for kind, names in self._changes.items())

    def _new(self, finding: Finding, *, is_default: bool) -> DiscoveredTool:
        connector = self._connector
        return DiscoveredTool(
            tenant=connector.tenant,
            connector=connector,
            name=finding.name or self._free_name(finding),
            is_default=is_default,
        )

    def _free_name(self, finding: Finding) -> str:
        key = finding.key.lower() if finding.key == finding.route else finding.key
        word = _NOT_IN_NAME.sub("_", key).rstrip("_") or "tool"
        name = stem = f"{self._connector.slug}_{word}"[:120]
        count = 1
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name

    def _updated(self, row: DiscoveredTool, finding: Finding) -> DiscoveredTool:
        self._changes["Changed" if row.pk else "New"].append(finding.key)
        if row.digest != finding.digest:
            row.needs_review = bool(self._connector.discovered_at) and not finding.only_reads
        if row.name in self._others:  # Another tool took the name while this one was unused.
            row.name = self._free_name(finding)
        row.key, row.digest, row.problem = _state(finding)
        row.route, row.description = finding.route, finding.description
        row.definition = msgspec.Raw(finding.definition)
        return row

    def _withdraw(self, rows: list[DiscoveredTool]) -> None:
        """Keep a withdrawn tool that has its own settings, so that they apply if it returns."""
        for row in rows:
            self._changes["Withdrawn"].append(row.key)
        withdrawn = self._connector.discovered.filter(pk__in=[row.pk for row in rows])
        withdrawn.filter(own_settings=False).delete()
        withdrawn.update(problem=WITHDRAWN)

    def _write(self, rows: list[DiscoveredTool]) -> None:
        new_bytes = sum(len(row.definition) + len(row.description) for row in rows if not row.pk)
        try:
            storage.use(self._connector.tenant, new_bytes)
        except RelayError as refusal:
            raise ToolError(refusal.message) from None
        fields = ("key", "route", "name", "description", "definition", "digest", "problem")
        DiscoveredTool.objects.bulk_create(
            rows,
            batch_size=200,
            update_conflicts=True,
            update_fields=(*fields, "needs_review", "updated_at"),
            unique_fields=("id",),
        )


def _state(finding: Finding) -> tuple[str, str, str]:
    return finding.key, finding.digest, finding.problem


def _summary(connector: Connector, findings: list[Finding]) -> str:
    picks = connector.config.get("operations")
    sentences = [f"Tools found: {len(findings):,}."]
    if picks is None and connector.discovered.filter(is_default=False).exists():
        sentences.append("Some are not in use until you pick the operations to use.")
    if aside := [each.key for each in findings if each.problem]:
        sentences.append(f"Set aside: {_some(aside)}.")
    known = {name for each in findings for name in (each.key, each.route)}
    if missing := [name for name in picks or () if name not in known]:
        sentences.append(f"Picked, but not found: {_some(missing)}.")
    return " ".join(sentences)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(name[:80] for name in names[:5]) + more
