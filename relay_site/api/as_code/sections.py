"""The sections of the document. Each takes its fields and its checks from an API serializer."""

import copy
import functools
from dataclasses import dataclass
from decimal import Decimal
from types import SimpleNamespace
from typing import Any, ClassVar

from django.db.models import Model
from rest_framework import serializers

from relay_site.api.configuration.base import Configure, RowSerializer, flat_fields
from relay_site.api.configuration.references import Path
from sessions_app.auth.callers import Caller
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.configuration import service as configuration

Key = tuple[str, ...]


@dataclass
class Entry:
    """A row, and how the document shows it."""

    row: Any
    fields: Json  # with those that have their default value, and with references for secrets
    secrets: dict[Path, str]

    def changed_from(self, other: "Entry") -> list[str]:
        """The fields that differ. Lookups run in their order, so there the order counts."""
        ours, theirs = self.secrets.items(), other.secrets.items()
        with_new_secret = {path[0] for path, _ in ours ^ theirs}
        return [
            name
            for name in self.fields | other.fields
            if name in with_new_secret
            or not is_same(self.fields.get(name), other.fields.get(name))
            or (name == "lookups" and list(self.fields[name]) != list(other.fields[name]))
        ]


def is_same(one: Any, other: Any) -> bool:
    """Unlike `==`, this tells true from 1."""
    return one == other and (not one or jsontext.canonical(one) == jsontext.canonical(other))


class Section:
    """One kind of row. An instance serves one caller, for one export or one apply."""

    key: ClassVar[str]  # in the document
    # The routes for one such row, which give the rows, the serializer and what names a row.
    routes: ClassVar[type[Configure]]
    # Whether the document holds one entry, and not a list of them.
    is_single: ClassVar[bool] = False
    # Whether `prune` removes its rows last, because others may refer to them until they are saved.
    is_pruned_last: ClassVar[bool] = False

    def __init__(self, caller: Caller, secrets: dict[str, str]) -> None:
        self.caller, self.tenant = caller, caller.tenant
        context = {"view": SimpleNamespace(caller=caller), "secrets": secrets, "usernames": {}}
        # One serializer serves every entry, because building one costs more than using it.
        self.serializer = self.serializer_class(context=context)
        for name in [name for name, field in self.serializer.fields.items() if field.read_only]:
            del self.serializer.fields[name]

    @property
    def serializer_class(self) -> type[RowSerializer]:
        return self.routes.serializer_class  # type: ignore[return-value]

    @property
    def noun(self) -> str:
        return self.routes.noun

    @property
    def named_by(self) -> Key:
        return () if self.is_single else self.routes.named_by[:1]

    def key_of(self, fields: Json) -> Key:
        return tuple(str(fields.get(name) or "") for name in self.named_by)

    def rows(self) -> list[Any]:
        return list(self.routes(request=SimpleNamespace(auth=self.caller)).get_queryset())

    def stored(self) -> dict[Key, Entry]:
        entries = {self.key_of(each.fields): each for each in map(self.entry_of, self.rows())}
        return dict(sorted(entries.items()))

    def entry_of(self, row: Any) -> Entry:
        shown, secrets = self.serializer.masked(row)
        fields = {name: _plain(value) for name, value in shown.items()}
        return Entry(row, fields, secrets)

    def written(self, entry: Entry) -> Json:
        """The entry as an export has it: its name first, and without default values."""
        named = {name: entry.fields[name] for name in self.named_by if entry.fields[name]}
        return named | self._without_defaults(entry.fields, self.serializer)

    def _without_defaults(self, values: Json, serializer: Any) -> Json:
        kept = {}
        for name, value in values.items():
            field = serializer.fields[name]
            if field.source == "*" and isinstance(field, serializers.Serializer):
                kept[name] = self._without_defaults(value, field)
            elif field.required or not is_same(value, _plain(self._defaults.get(field.source))):
                kept[name] = value
        return kept

    @functools.cached_property
    def _defaults(self) -> Json:
        """By the name of the model's field."""
        model: Any = self.serializer_class.Meta.model
        sources = {field.source for field in flat_fields(self.serializer).values()}
        return {
            each.name: each.get_default() for each in model._meta.fields if each.name in sources
        }

    def parse(self, given: Json, stored: Entry | None) -> Json:
        """The values for the row. Raises DRF's ValidationError. It may read no other section."""
        self.serializer.instance = stored and stored.row
        return self.serializer.run_validation(given)

    def build(self, values: Json, stored: Entry | None) -> Entry:
        """An unsaved row with these values, and defaults for the rest. Raises ValidationError."""
        row = copy.copy(stored.row) if stored else self.new_row()
        for name, default in copy.deepcopy(self._defaults).items():
            setattr(row, name, default)
        for name, value in self.serializer.values_for(row, dict(values)).items():
            setattr(row, name, value)
        return self.entry_of(row)

    def new_row(self) -> Model:
        model: Any = self.serializer_class.Meta.model
        return model(tenant=self.tenant)

    def check(self, entry: Entry) -> None:
        configuration.check(entry.row, is_in_batch=True)
        entry.fields = self.entry_of(entry.row).fields  # A model's `clean` may set fields.

    def save(self, entries: list[tuple[Entry, Entry | None]]) -> None:
        """Store checked entries. Each comes with the one that it replaces, if any."""
        rows = [(new.row, old and old.row) for new, old in entries]
        configuration.save_batch(rows, actor=self.caller.actor)

    def remove(self, row: Any) -> None:
        configuration.delete(row, actor=self.caller.actor)

    def reset(self, entry: Entry) -> Json | None:
        """What `prune` turns an entry into, or None if it deletes the row."""
        return None

    def why_kept(self, row: Any) -> str:
        """Why `prune` leaves this row alone, if it does."""
        return ""


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal | float):
        return int(value) if value % 1 == 0 else float(value)
    return value
