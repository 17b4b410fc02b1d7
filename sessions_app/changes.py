"""Changing a tenant's configuration, with the audit row in the same transaction."""

from typing import Any

import msgspec
from django.db import models, transaction

from sessions_app import storage
from sessions_app.fields import SecretField
from sessions_app.lib import jsontext
from sessions_app.models import ApiKey, Change, Configuration, Member, Tenant
from sessions_app.models.tenants import revise

_UNAUDITED = {"id", "tenant", "created_at", "updated_at", "revision"}
HIDDEN = "(secret)"


@transaction.atomic
def save(row: Configuration | Tenant, *, actor: str) -> None:
    before = type(row)._default_manager.filter(pk=row.pk).first() if row.pk else None
    row.save()
    if fields := _differences(before, row):
        if isinstance(row, Configuration) and row.tenant_id:
            size = 2 * len(jsontext.encode(fields))  # in the row, and in the audit
            is_exempt = isinstance(row, ApiKey | Member) or (before and size < storage.SMALL_EDIT)
            storage.use(row.tenant, size, may_refuse=not is_exempt)
        action = Change.Action.UPDATED if before else Change.Action.CREATED
        _change(row, action, fields, actor).save()


@transaction.atomic
def save_all(rows: list[tuple[Any, Any]], *, actor: str) -> None:
    """`save` in a few statements, for one tenant's rows of a model with no `save` of its own.

    Each row comes with its stored version, or with None.
    """
    first, differences = rows[0][0], [_differences(before, row) for row, before in rows]
    sizes = [2 * len(jsontext.encode(fields)) for fields in differences]
    are_small_edits = all(before for _, before in rows) and max(sizes) < storage.SMALL_EDIT
    storage.use(first.tenant, sum(sizes), may_refuse=not are_small_edits)
    type(first).objects.bulk_create(
        [row for row, _ in rows],
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=[f.name for f in first._meta.fields if f.name not in ("id", "created_at")],
    )
    Change.objects.bulk_create(
        _change(row, Change.Action.UPDATED if before else Change.Action.CREATED, fields, actor)
        for (row, before), fields in zip(rows, differences, strict=True)
    )
    revise(first.tenant_id)


@transaction.atomic
def delete(row: Configuration, *, actor: str) -> None:
    _change(row, Change.Action.DELETED, {}, actor).save()
    row.delete()
    storage.note_removal(row.tenant_id)


def _change(row: Configuration | Tenant, action: str, fields: dict[str, Any], actor: str) -> Change:
    return Change(
        tenant_id=row.pk if isinstance(row, Tenant) else row.tenant_id,
        actor=actor,
        action=action,
        kind=str(row._meta.verbose_name),
        name=str(row),
        fields=fields,
    )


def _differences(before: models.Model | None, after: models.Model) -> dict[str, Any]:
    differences = {}
    for field in after._meta.concrete_fields:
        old, new = getattr(before, field.attname, None), getattr(after, field.attname)
        if old != new and field.name not in _UNAUDITED:
            hidden = isinstance(field, SecretField) or field.name.endswith("digest")
            differences[field.name] = [HIDDEN] * 2 if hidden else msgspec.to_builtins([old, new])
    return differences
