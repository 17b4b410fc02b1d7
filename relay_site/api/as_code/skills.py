"""The section of skills. A skill comes with those of its versions that agents or eval suites name.

So `billing@3` means the same in every tenant that the document is applied to.
"""

import functools
from typing import Any

from django.core.exceptions import ValidationError
from rest_framework import serializers

from relay_site.api.as_code.sections import Entry, Section, is_same
from relay_site.api.configuration import skills
from relay_site.api.fields import Object
from sessions_app.auth.callers import Caller
from sessions_app.lib.jsontext import Json
from skills_app import skill_versions
from skills_app.models import Skill

_NOT_IN_A_VERSION = ("name", "allowed_apps", "is_default", "versions")


class Skills(Section):
    key, routes = "skills", skills.Skills

    def __init__(self, caller: Caller, secrets: dict[str, str]) -> None:
        super().__init__(caller, secrets)
        text = "Earlier versions that agents name, by their number."
        self.serializer.fields["versions"] = Object(required=False, write_only=True, help_text=text)

    @functools.cached_property
    def _pinned(self) -> list[tuple[str, int]]:
        rows = (self.tenant.agents, self.tenant.evalsuites)
        lists = [names for each in rows for names in each.values_list("skills", flat=True)]
        named = {skill_versions.split(name) for names in lists for name in names}
        return sorted((name, number) for name, number in named if number)

    def entry_of(self, row: Skill) -> Entry:
        numbers = [number for name, number in self._pinned if name == row.name and row.pk]
        found = {str(number): self._stored_version(row, number) for number in numbers}
        versions = {number: each for number, each in found.items() if each is not None}
        versions |= {str(n): self._shown(each) for n, each in vars(row).get("added", {}).items()}
        entry = super().entry_of(row)
        entry.fields["versions"] = versions or None
        return entry

    def _stored_version(self, row: Skill, number: int) -> Json | None:
        stored = row.pk and skill_versions.version_of(row, number)
        return self._shown(stored) if stored else None

    def _shown(self, version: Skill) -> Json:
        written = self.written(super().entry_of(version))
        return {name: value for name, value in written.items() if name not in _NOT_IN_A_VERSION}

    def parse(self, given: Json, stored: Entry | None) -> Json:
        values, versions = super().parse(given, stored), {}
        for text, fields in values.pop("versions", {}).items():
            try:
                number = skill_versions.split(f"skill@{text}")[1]
                if not (number and isinstance(fields, dict)) or fields.keys() & _NOT_IN_A_VERSION:
                    raise serializers.ValidationError("This is not a numbered version of a skill.")
                versions[number] = super().parse(fields | {"name": values["name"]}, None)
            except serializers.ValidationError as error:
                raise serializers.ValidationError({"versions": {text[:20]: error.detail}}) from None
        return values | {"versions": versions}

    def build(self, values: Json, stored: Entry | None) -> Entry:
        values, added = dict(values), {}
        for number, fields in values.pop("versions").items():
            (version := super().build(fields, None).row).clean_fields()
            here = self._stored_version(stored.row, number) if stored else None
            if here is None:
                added[number] = version
            elif not is_same(here, self._shown(version)):
                problem = f"This tenant has another version {number}, and a version never changes."
                raise ValidationError({"versions": problem})
        return super().build(values | {"added": added}, stored)

    def save(self, entries: list[tuple[Entry, Any]]) -> None:
        super().save(entries)
        for entry, _ in entries:
            skill_versions.add_earlier(entry.row, entry.row.added)
