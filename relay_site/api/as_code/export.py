"""Writing a tenant's configuration as one document."""

from collections import Counter
from typing import Any

from relay_site.api.as_code.contents import SECTIONS
from relay_site.api.as_code.sections import Entry, Key, Section
from relay_site.api.configuration.references import Path, names_for, with_texts
from sessions_app.auth.callers import Caller
from sessions_app.errors import RelayError
from sessions_app.lib.jsontext import Json
from sessions_app.models import Tenant

ATTEMPTS = 5

# The entries of each section, by the section's key.
Snapshot = dict[str, dict[Key, Entry]]


def revision_of(tenant: Tenant) -> int:
    return Tenant.objects.values_list("revision", flat=True).get(pk=tenant.pk)


def export(caller: Caller) -> Json:
    """It takes no lock, and starts again if the configuration changed while it was read."""
    sections = [kind(caller, {}) for kind in SECTIONS]
    for _ in range(ATTEMPTS):
        revision = revision_of(caller.tenant)
        snapshot = {each.key: each.stored() for each in sections}
        if revision == revision_of(caller.tenant):
            return _document(sections, snapshot)
    raise RelayError("unavailable", "The configuration keeps changing. Try again.", retry_after=1)


def _document(sections: list[Section], snapshot: Snapshot) -> Json:
    def names(section: Section, entry: Entry) -> dict[Path, tuple[str, str]]:
        owner = section.serializer.owner_of(entry.row)
        return {path: names_for((*owner, *path)) for path in entry.secrets}

    uses = Counter(
        usual
        for section in sections
        for entry in snapshot[section.key].values()
        for usual, _ in names(section, entry).values()
    )
    document: dict[str, Any] = {}
    for section in sections:
        entries = [
            with_texts(
                section.written(entry),
                {p: f"${{{n[1]}}}" for p, n in names(section, entry).items() if uses[n[0]] > 1},
            )
            for entry in snapshot[section.key].values()
        ]
        if any(entries):
            document[section.key] = entries[0] if section.is_single else entries
    return document
