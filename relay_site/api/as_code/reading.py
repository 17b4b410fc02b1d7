"""Parsing a document into its entries. This checks each entry alone, and changes nothing."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from relay_site.api.as_code.export import Snapshot
from relay_site.api.as_code.problems import Problems
from relay_site.api.as_code.sections import Entry, Key, Section
from sessions_app.errors import invalid
from sessions_app.lib.jsontext import Json

MAX_ENTRIES = 5000  # in one section


@dataclass
class Item:
    """One entry of the document, on its way into the database."""

    section: Section
    key: Key
    place: str
    given: Json
    old: Entry | None = None
    values: Json | None = None  # None if they are not valid.
    new: Entry | None = None  # None until it has passed its checks.

    @property
    def title(self) -> str:
        return title_of(self.section, self.key)

    @property
    def is_changed(self) -> bool:
        return not (self.old and self.new) or bool(self.new.changed_from(self.old))


def title_of(section: Section, key: Key) -> str:
    return " ".join(filter(None, ["The", section.noun.replace("_", " "), *key]))[:200]


def secrets_in(body: Json) -> dict[str, str]:
    secrets = body.get("secrets", {})
    if not (isinstance(secrets, dict) and all(isinstance(each, str) for each in secrets.values())):
        raise invalid("secrets", "This must be an object with a text for each reference's name.")
    return secrets


def read(body: Json, sections: list[Section], stored: Snapshot, problems: Problems) -> list[Item]:
    keys = [each.key for each in sections]
    for unknown in sorted(body.keys() - {*keys, "secrets"})[:20]:
        advice = [f" Did you mean {each}?" for each in difflib.get_close_matches(unknown, keys, 1)]
        problems.add(unknown[:100], "".join(["There is no such section.", *advice]))
    items: dict[tuple[str, Key], Item] = {}
    for section in sections:
        for place, given in _entries(section, body.get(section.key), problems):
            item = Item(section, key := section.key_of(given), place, given)
            if (first := items.setdefault((section.key, key), item)) is not item and any(key):
                problems.add(place, f"{item.title} is also at {first.place}.")
            item.old = stored[section.key].get(key)
            with problems.noting(section, place, item.title):
                item.values = section.parse(given, item.old)
    return list(items.values())


def _entries(section: Section, value: Any, problems: Problems) -> Iterator[tuple[str, Json]]:
    if value is None:
        return
    if not (section.is_single or (isinstance(value, list) and len(value) <= MAX_ENTRIES)):
        problems.add(section.key, f"This must be a list of at most {MAX_ENTRIES:,} entries.")
        return
    for at, entry in enumerate([value] if section.is_single else value):
        place = section.key if section.is_single else f"{section.key}.{at}"
        if isinstance(entry, dict):
            yield place, entry
        else:
            problems.add(place, "This must be an object with fields.")


def note_missing_groups(items: list[Item], stored: Snapshot, problems: Problems) -> None:
    """The policy check finds these too, but it runs only once every entry is valid."""
    known = {*stored["reviewer_groups"]}
    known |= {each.key for each in items if each.section.key == "reviewer_groups"}
    for item in items:
        for setting in ("rules", "limits"):
            entries = item.given.get(setting)
            for at, each in enumerate(entries if isinstance(entries, list) else ()):
                group = isinstance(each, dict) and each.get("group")
                if group and (str(group),) not in known:
                    problem = f"{item.title}: There is no reviewer group {str(group)[:128]!r}."
                    problems.add(f"{item.place}.{setting}.{at}.group", problem)
