"""Applying a document, all or nothing.

Entries are parsed, compared and checked, and connectors' servers are asked for their tools, before
the tenant is locked. The transaction then writes what differs, and checks the result as a whole.
"""

import asyncio
import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db import transaction

from relay_site.api.as_code import reading
from relay_site.api.as_code.contents import SECTIONS
from relay_site.api.as_code.export import Snapshot, revision_of
from relay_site.api.as_code.plan import Change, plan_of
from relay_site.api.as_code.problems import Problems
from relay_site.api.as_code.reading import Item, title_of
from relay_site.api.as_code.sections import Entry, Key, Section
from relay_site.api.as_code.specs import discovery_of
from sessions_app.auth.callers import Caller
from sessions_app.database import Threads
from sessions_app.lib.jsontext import Json
from sessions_app.lib.shares import Shares
from sessions_app.models import Configuration, Tenant
from skills_app.catalog import Catalog, catalog_of
from skills_app.configuration import discovery
from skills_app.configuration import service as configuration
from skills_app.configuration.discovery.store import store
from skills_app.configuration.shared_catalog import checking_together
from skills_app.models import Connector
from skills_app.tools.base import ToolError
from skills_app.tools.connectors.base import Discovery

T = TypeVar("T")

# A large document must not take the threads that runs need, and a tenant gets one of these.
_threads = Threads("configuration", 2)
_turns = Shares(1)


async def on_own_thread(caller: Caller, work: Callable[..., T], *args: Any) -> T:
    async with _turns.of(caller.tenant.pk):
        return await _threads(work, *args)


async def apply(caller: Caller, body: Json, *, prune: bool = False, dry_run: bool = False) -> Json:
    """The plan, as `POST /v1/config` returns it. Raises RelayError."""
    applied = await _run(caller, body, prune, dry_run)
    return await on_own_thread(caller, applied.plan) | {"applied": not dry_run}


async def catalog_with(caller: Caller, body: Json, *, prune: bool = False) -> Catalog:
    """The catalog that the tenant would have with this document. Nothing is stored."""
    return (await _run(caller, body, prune, True)).catalog


async def _run(caller: Caller, body: Json, prune: bool, dry_run: bool) -> "_Apply":
    work = await on_own_thread(caller, _Apply, caller, body, prune)
    await asyncio.gather(*map(work.discover, work.to_discover))
    await on_own_thread(caller, work.write, dry_run)
    return work


class _Apply:
    def __init__(self, caller: Caller, body: Json, prune: bool) -> None:
        # Saving a row can write to its tenant's object, which other requests must not share.
        self._caller = replace(caller, tenant=Tenant.objects.get(pk=caller.tenant.pk))
        self._tenant, self._body, self._prunes = self._caller.tenant, body, prune
        self._found: dict[str, Discovery] = {}
        self._outcomes: dict[str, discovery.Outcome] = {}
        self._read()
        self.to_discover = self._connectors_to_discover()

    # Before the transaction

    def _read(self) -> None:
        secrets = reading.secrets_in(self._body)
        self._revision = revision_of(self._tenant)
        self._before = self.catalog = catalog_of(self._tenant.pk, self._revision)
        self._sections = [kind(self._caller, secrets) for kind in SECTIONS]
        self._stored: Snapshot = {each.key: each.stored() for each in self._sections}
        self._problems, self._notes = Problems(secrets.values()), list[str]()
        self._items = reading.read(self._body, self._sections, self._stored, self._problems)
        self._removed = self._absent() if self._prunes else []
        for item in self._items:
            with suppress(ValidationError):  # It may refer to an entry that is not saved yet.
                self._stage(item)
        self._raise_problems()

    def _absent(self) -> list[tuple[Section, Key, Entry]]:
        present, absent = {(each.section, each.key) for each in self._items}, []
        for section in self._sections:
            for key, entry in self._stored[section.key].items():
                if (section, key) in present:
                    continue
                if (defaults := section.reset(entry)) is not None:
                    self._items.append(Item(section, key, section.key, defaults, entry, defaults))
                elif reason := section.why_kept(entry.row):
                    self._notes.append(f"{title_of(section, key)} is kept, because {reason}.")
                else:
                    absent.append((section, key, entry))
        return absent

    def _stage(self, item: Item) -> None:
        item.new = None
        if item.values is not None:
            entry = item.section.build(item.values, item.old)
            if not item.old or entry.changed_from(item.old):
                item.section.check(entry)
            item.new = entry

    def _raise_problems(self) -> None:
        if self._problems:
            reading.note_missing_groups(self._items, self._stored, self._problems)
            for slug, outcome in self._outcomes.items():
                if not outcome.passed:
                    self._problems.add("connectors", _failure(slug, outcome))
            self._problems.raise_any()

    def _connectors_to_discover(self) -> list[Connector]:
        """Those with a new server, and those that lack a tool for which there are settings."""
        lacking = {
            e.key[0] for e in self._items if e.section.key == "discovered_tools" and not e.new
        }
        return [
            copy.copy(row)
            for item in self._items
            if item.new and isinstance(row := item.new.row, Connector)
            if not item.new.fields["spec"]
            if not (item.old and item.old.row.has_server_of(row) and row.discovered_at)
            or row.uploaded
            or row.slug in lacking
        ]

    async def discover(self, connector: Connector) -> None:
        found, self._outcomes[connector.slug] = await discovery.find(connector)
        if found:
            self._found[connector.slug] = found

    # The transaction

    def write(self, dry_run: bool) -> None:
        if not (self._removed or self._found or any(each.is_changed for each in self._items)):
            return
        with transaction.atomic():
            self._tenant.lock()
            if revision_of(self._tenant) != self._revision:
                self._read()
            self._remove(last=False)
            for section in self._sections:
                self._save(section)
            self._raise_problems()
            self._remove(last=True)
            self._check_together()
            self._raise_problems()
            transaction.set_rollback(dry_run)

    def _save(self, section: Section) -> None:
        items = [each for each in self._items if each.section is section]
        is_stale = section.key == "discovered_tools" and items
        stored = section.stored() if is_stale else {}  # Discovery may have changed these rows.
        staged = []
        for item in items:
            with self._problems.noting(section, item.place, item.title):
                if is_stale:
                    item.old = stored.get(item.key)
                if is_stale or not item.new:
                    self._stage(item)
                if item.new and item.is_changed:
                    section.serializer.require_right_to_change(self._caller)
                    if configuration.is_saved_in_bulk(item.new.row):
                        staged.append((item.new, item.old))
                    else:  # Its checks may count the rows that have been saved since.
                        section.check(item.new)
                        section.save([(item.new, item.old)])
        section.save(staged)
        for item in items if section.key == "connectors" and not self._problems else ():
            self._store_tools(item)

    def _store_tools(self, item: Item) -> None:
        assert item.new
        row, spec = item.new.row, item.new.fields["spec"]
        is_new_spec = spec and not (item.old and item.old.fields["spec"] == spec)
        found = discovery_of(spec) if is_new_spec else self._found.get(row.slug)
        try:
            if found:
                summary = store(row, found, self._caller.actor, spec["file"] if spec else "")
                self._outcomes[row.slug] = discovery.Outcome(True, summary)
        except ToolError as error:
            self._problems.add(item.place, f"{item.title}: {error}")
        if not spec and (outcome := self._outcomes.get(row.slug)) and outcome.message:
            discovery.note(row, *outcome)

    def _remove(self, *, last: bool) -> None:
        for section, key, entry in reversed(self._removed):
            if section.is_pruned_last == last:
                section.serializer.require_right_to_change(self._caller)
                reason = last and (
                    configuration.why_not_deletable(entry.row) or _why_still_used(entry.row)
                )
                if reason:
                    self._problems.add(section.key, f"{title_of(section, key)} is absent. {reason}")
                else:
                    section.remove(copy.copy(entry.row))

    def _check_together(self) -> None:
        """After a removal every entry is checked, since it may name what is gone."""
        with checking_together(Tenant.objects.get(pk=self._tenant.pk)) as catalog:
            self.catalog = catalog
            for item in self._items:
                with self._problems.noting(item.section, item.place, item.title):
                    if item.new and (self._removed or item.is_changed):
                        row, old = item.new.row, item.old and item.old.row
                        configuration.check_saved(row, old, has_removals=bool(self._removed))

    # Afterwards

    def plan(self) -> Json:
        changes = [
            *(Change(e.section, e.key, e.old, e.new) for e in self._items if e.is_changed),
            *(Change(section, key, entry, None) for section, key, entry in self._removed),
        ]
        failures = [
            _failure(slug, each) for slug, each in self._outcomes.items() if not each.passed
        ]
        plan = plan_of(changes, self._before, self.catalog)
        return plan | {"notes": [*plan["notes"], *self._notes, *failures]}


def _failure(slug: str, outcome: discovery.Outcome) -> str:
    return f"The tools of the connector {slug} could not be discovered. {outcome.message}"


def _why_still_used(row: Any) -> str:
    """Deleting the row would delete or empty whatever configuration refers to it."""
    for relation in row._meta.get_fields(include_hidden=True):
        if relation.one_to_many and issubclass(model := relation.related_model, Configuration):
            user = model._default_manager.filter(**{relation.field.name: row}).first()
            if user:
                return f"The {model._meta.verbose_name} {user} still refers to it."
    return ""
