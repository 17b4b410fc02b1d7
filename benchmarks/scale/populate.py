"""Fills a database faster than its API could. It runs inside `manage.py shell`."""

import json
import math

from django.db import connection, transaction
from django.db.models import Field, Model

from runs_app.models import Event, Run, ToolCall
from sessions_app.models import Message, Session, Tenant
from sessions_app.tenants import create_tenant

COPIED = (Session, Message, Run, Event, ToolCall)
MARK = "~"  # in the ids of copies, and in no others


def add_tenants(total: int) -> None:
    """Prints the keys of each new tenant."""
    for number in range(Tenant.objects.count(), total):
        tenant, api_key, admin_key = create_tenant(f"tenant-{number}")
        print(json.dumps({"tenant": tenant.slug, "api_key": api_key, "admin_key": admin_key}))


def add_events(total: int) -> None:
    """Copies the real sessions, with their runs, until there are at least that many events."""
    stored = Event.objects.count()
    copies = math.ceil((total - stored) / Event.objects.exclude(run__id__contains=MARK).count())
    if copies < 1:
        return
    with transaction.atomic(), connection.cursor() as cursor:
        for model in COPIED:
            cursor.execute(copying(model, range(stored, stored + copies)))
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")  # or autovacuum would, during the measurement


def is_copied_id(field: Field) -> bool:
    return field.primary_key or field.related_model in COPIED or field.column == "run_id"


def copied_value(field: Field) -> str:
    column = f'"{field.column}"'
    if is_copied_id(field):
        return f"substr({column}, 1, 30) || '{MARK}' || copy"
    return f"{column} || '{MARK}' || copy" if field is Session.name.field else column


def copying(model: type[Model], numbers: range) -> str:
    fields, table = model._meta.concrete_fields, model._meta.db_table
    own_id = next(filter(is_copied_id, fields)).column
    return f"""
        WITH RECURSIVE copies (copy) AS (
            SELECT {numbers[0]} UNION ALL SELECT copy + 1 FROM copies WHERE copy < {numbers[-1]}
        )
        INSERT INTO {table} ({", ".join(f'"{field.column}"' for field in fields)})
        SELECT {", ".join(map(copied_value, fields))} FROM {table}, copies
        WHERE {own_id} NOT LIKE '%{MARK}%'
    """
