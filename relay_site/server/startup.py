"""Prepares the database for serving, and refuses to start with settings that cannot work."""

import asyncio
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

from cryptography.fernet import InvalidToken
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock, Timeout

from runs_app.models import Lease
from sessions_app.database import bulk
from sessions_app.models import Installation
from skills_app.network import guard

NEEDS_BOTH = "need PostgreSQL and Redis: set DATABASE_URL and REDIS_URL"

_MIGRATING, _SERVING = 1, 2


def migrate_and_restart() -> None:
    """Migrating leaves 50 MB behind, so a process that will live long then starts again."""
    if migrate():
        connection.close()
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def migrate() -> bool:
    """Bring the database up to date, and return whether it was behind. Processes take turns."""
    try:
        connection.ensure_connection()
        if bulk.ON_POSTGRES:
            _refuse_transaction_pooling()
    except OperationalError as error:
        raise CommandError(f"The database cannot be reached: {error}") from None
    with _migration_lock():
        executor = MigrationExecutor(connection)
        if pending := executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, interactive=False)
        try:
            Installation.objects.get_or_create(pk=1)
            Installation.objects.filter(digest_key=None).update(digest_key=secrets.token_hex())
        except InvalidToken:
            raise CommandError(
                "This database was set up with another secret key. Set RELAY_SECRET_KEY to that "
                "key, which is in the file secret_key of the first process's data directory. "
                "To change it, give the former one as RELAY_OLD_SECRET_KEY."
            ) from None
    return bool(pending)


def _refuse_transaction_pooling() -> None:
    """Relay's locks and prepared statements last for a session, so each needs its own backend.

    A pooler in transaction mode either moves a client between backends or, when it is idle, hands
    the same backend to two clients. Asking twice in a row on each of two connections shows both.
    """
    with closing(connection.copy()) as other, connection.cursor() as one, other.cursor() as two:
        backends: dict[object, set[int]] = {one: set(), two: set()}
        for cursor in [one, one, two, two] * 3:
            cursor.execute("SELECT pg_backend_pid()")
            backends[cursor].add(cursor.fetchone()[0])
    if len(backends[one]) > 1 or len(backends[two]) > 1 or backends[one] == backends[two]:
        raise CommandError(
            "DATABASE_URL leads to a connection pooler in transaction or statement mode, where "
            "Relay's locks and prepared statements cannot work. Set pool_mode = session for this "
            "database in PgBouncer, or use PostgreSQL's direct address."
        )


def check_network() -> None:
    """Refuse to start with an unusable proxy or CA file, or a guard that lets requests through."""
    asyncio.run(guard.check())


def can_be_many() -> bool:
    return bulk.ON_POSTGRES and bool(settings.REDIS_URL)


@contextmanager
def admitted(*, alone: bool = False) -> Iterator[None]:
    """Join the processes on this database. Without PostgreSQL and Redis there can be only one."""
    refusal = CommandError(
        f"Relay is already running on this database. Several processes {NEEDS_BOTH}."
    )
    if bulk.ON_POSTGRES:
        lock = (
            "pg_try_advisory_lock_shared" if can_be_many() and not alone else "pg_try_advisory_lock"
        )
        if not bulk.select(f"SELECT {lock}(0, {_SERVING})")[0][0]:
            raise refusal
        yield
        return
    try:
        held = _file_lock("serving").acquire(timeout=1)
    except Timeout:
        raise refusal from None
    with held:
        # Their processes have ended, so their runs can be resumed at once.
        Lease.objects.all().delete()
        yield


@contextmanager
def _migration_lock() -> Iterator[None]:
    if bulk.ON_POSTGRES:
        bulk.select(f"SELECT pg_advisory_lock(0, {_MIGRATING})")
        yield
        bulk.select(f"SELECT pg_advisory_unlock(0, {_MIGRATING})")
    else:
        with _file_lock("migrating"):
            yield


def _file_lock(name: str) -> FileLock:
    return FileLock(f"{connection.settings_dict['NAME']}.{name}")
