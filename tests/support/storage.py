"""Looks through the whole database, for tests of what must not be stored."""

from django.apps import apps
from django.db import connection


def stored_text():
    """Every row of every table, as the database holds it, in one string."""
    rows = []
    with connection.cursor() as cursor:
        for model in apps.get_models(include_auto_created=True):
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(model._meta.db_table)}")
            rows += cursor.fetchall()
    return repr(rows)
