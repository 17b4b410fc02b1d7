"""Prepared statements for the hot path, where compiling a query would cost more than running it.

Each writes any number of rows with one fixed SQL text, on SQLite and on PostgreSQL.
"""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from django.db import connections, models

from sessions_app import jsontext
from sessions_app.fields import JsonField

Row = dict[str, Any]
Names = tuple[str, ...]

ON_POSTGRES = connections["default"].vendor == "postgresql"

# `column {ANY}` matches the values in a list parameter.
ANY = "= ANY(%s)" if ON_POSTGRES else "IN (SELECT value FROM json_each(%s))"

_thread = threading.local()


def row(instance: models.Model, names: Names = ()) -> Row:
    """A snapshot of these columns of the instance, or of all."""
    values = vars(instance)
    return {
        name: adapt(value) if (value := values[name]) is not None and adapt else value
        for name, adapt in _adapters(type(instance), names)
    }


def timestamp(utc: datetime) -> str:
    return utc.isoformat(" ").removesuffix("+00:00")


def select(sql: str, *params: Any) -> list[Any]:
    if ON_POSTGRES:
        _send_held()
        return _run(lambda cursor: cursor.execute(sql, params).fetchall())
    values = [jsontext.dumps(param) if isinstance(param, list) else param for param in params]
    return _run(lambda cursor: cursor.execute(sql.replace("%s", "?"), values).fetchall())


def insert(
    model: type[models.Model], rows: list[Row], *, or_set: Names = (), or_add: Names = ()
) -> None:
    """Insert the rows. Where one exists, set and add to the named columns instead."""
    if rows:
        _write(_insert_sql(model, tuple(rows[0]), or_set, or_add), rows)


def update(model: type[models.Model], rows: list[Row]) -> None:
    """Set the columns that the rows hold, finding each row by its `id`."""
    if rows:
        _write(_update_sql(model, tuple(rows[0])), rows)


@contextmanager
def together() -> Iterator[None]:
    """On PostgreSQL, writes in a row go as one statement, since a round trip costs more than one.

    They are sent before anything else is. No two of them may touch the same row.
    """

    def after_writes(execute: Callable[..., Any], *args: Any) -> Any:
        _send_held()
        return execute(*args)

    _thread.held = []
    try:
        with connections["default"].execute_wrapper(after_writes):
            yield
        _send_held()
    finally:
        _thread.held = None


def _write(sql: str, rows: list[Row]) -> None:
    if not ON_POSTGRES:
        _run(lambda cursor: cursor.executemany(sql, rows))
    elif (held := getattr(_thread, "held", None)) is not None:
        held.append((sql, jsontext.dumps(rows)))
    else:
        _run(lambda cursor: cursor.execute(sql, [jsontext.dumps(rows)]))


def _send_held() -> None:
    if held := getattr(_thread, "held", None):
        statements, params = zip(*held, strict=True)
        held.clear()
        _run(lambda cursor: cursor.execute(_as_one(statements), params))


@functools.cache
def _as_one(statements: tuple[str, ...]) -> str:
    *others, last = statements
    named = ", ".join(f"w{number} AS ({sql})" for number, sql in enumerate(others))
    return f"WITH {named} {last}" if others else last


def _run(statement: Callable[[Any], Any]) -> Any:
    connection = connections["default"]
    if connection.connection is None:
        connection.ensure_connection()
    with connection.wrap_database_errors:
        return statement(connection.Database.Cursor(connection.connection))  # type: ignore[attr-defined]


@functools.cache
def _adapters(model: type[models.Model], names: Names) -> list[tuple[str, Callable | None]]:
    def adapter(field: models.Field) -> Callable | None:
        if isinstance(field, models.DateTimeField):
            return timestamp
        return field.get_prep_value if isinstance(field, JsonField) else None

    fields = {field.attname: field for field in model._meta.concrete_fields}
    return [(name, adapter(fields[name])) for name in names or fields]


@functools.cache
def _insert_sql(model: type[models.Model], names: Names, or_set: Names, or_add: Names) -> str:
    table = model._meta.db_table
    if ON_POSTGRES:
        source = f"SELECT {_each('{0}', names)} FROM json_populate_recordset(NULL::{table}, %s)"
    else:
        source = f"VALUES ({', '.join(f':{name}' for name in names)})"
    sql = f"INSERT INTO {table} ({_each('{0}', names)}) {source}"
    changes = [
        _each("{0} = excluded.{0}", or_set),
        _each(f"{{0}} = {table}.{{0}} + excluded.{{0}}", or_add),
    ]
    if any(changes):
        key = _each("{0}", (field.attname for field in model._meta.pk_fields))
        sql += f" ON CONFLICT ({key}) DO UPDATE SET {', '.join(filter(None, changes))}"
    return sql


@functools.cache
def _update_sql(model: type[models.Model], names: Names) -> str:
    table, changed = model._meta.db_table, [name for name in names if name != "id"]
    if ON_POSTGRES:
        return (
            f"UPDATE {table} SET {_each('{0} = new.{0}', changed)} "
            f"FROM json_populate_recordset(NULL::{table}, %s) new WHERE {table}.id = new.id"
        )
    return f"UPDATE {table} SET {', '.join(f'{name} = :{name}' for name in changed)} WHERE id = :id"


def _each(template: str, names: Iterable[str]) -> str:
    return ", ".join(template.format(f'"{name}"') for name in names)
