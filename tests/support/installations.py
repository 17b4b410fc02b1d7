"""Installations copied from one migrated database, which this process can reach through the ORM."""

import contextlib
import hashlib
import os
import secrets
import shutil
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import connections
from django.db.utils import ConnectionHandler
from filelock import FileLock

from .processes import ROOT
from .relay import Site
from .services import Redis
from .tenant import Tenant

SECRET_KEY = "only-for-tests-" + "0123456789" * 5


def migrations_digest():
    """Changes with Relay's migrations, and with the versions of libraries that have their own."""
    files = [ROOT / "requirements.txt", *sorted(ROOT.glob("*_app/**/migrations/*.py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


class Installation(Site):
    """Ends the processes that it made when it is closed."""

    def __init__(self, data_dir, stand_in, postgres=None, database=None):
        """On SQLite, or with `postgres` on that database of it and a Redis of its own."""
        super().__init__(data_dir, {**stand_in.settings, "RELAY_SECRET_KEY": SECRET_KEY})
        self.settings |= {"RELAY_RETRY_SECONDS": 2, "RELAY_QUEUED_RETRY_SECONDS": 2}
        self.stand_in, self.postgres, self.database = stand_in, postgres, database
        self.processes = []
        if postgres:
            self.redis = self.own(Redis()).start()
            self.settings |= {"DATABASE_URL": postgres.url(database), "REDIS_URL": self.redis.url}

    def own(self, process):
        self.processes.append(process)
        return process

    def own_fork(self, process):
        """A fork cannot take a new PYTHONPATH, and uvicorn's workers do not start from one."""
        has_same_path = process.env.get("PYTHONPATH") == os.environ.get("PYTHONPATH")
        process.is_forked = has_same_path and "--workers" not in process.command
        return self.own(process)

    def server(self, *arguments, **settings):
        return self.own_fork(super().server(*arguments, **settings))

    def worker(self, *arguments, **settings):
        return self.own_fork(super().worker(*arguments, **settings))

    def servers(self, count, **settings):
        """That many servers, started side by side."""
        launched = [self.server(**settings).launch() for _ in range(count)]
        return [server.wait_ready() for server in launched]

    def connection_settings(self):
        if self.postgres:
            address = {"HOST": "127.0.0.1", "PORT": self.postgres.port, "USER": "relay"}
            return {"ENGINE": "django.db.backends.postgresql", "NAME": self.database, **address}
        sqlite = settings.DATABASES["default"]
        return {**sqlite, "NAME": self.data_dir / Path(sqlite["NAME"]).name}

    @contextlib.contextmanager
    def orm(self):
        """Points this thread's ORM at this installation's database for the block."""
        before = connections["default"]
        ours = ConnectionHandler({"default": self.connection_settings()})["default"]
        connections["default"] = ours
        try:
            yield ours
        finally:
            connections["default"] = before
            ours.close()

    def migrate(self, cache):
        """Migrating takes seconds, so all workers and later runs load a dump from this folder."""
        dump = cache / f"{migrations_digest()}.{'postgres' if self.postgres else 'sqlite'}"
        with FileLock(cache / f"{dump.name}.lock"), self.orm() as connection:
            if not dump.exists():
                call_command("migrate", verbosity=0)
                dump.write_bytes(self.dump(connection))
            elif self.postgres:
                self.postgres.load(self.database, dump)
            else:
                shutil.copy(dump, connection.settings_dict["NAME"])
        return self

    def dump(self, connection):
        if self.postgres:
            return self.postgres.dump(self.database)
        return connection.connection.serialize()

    def copy(self, data_dir):
        """A new installation with the same rows. Nothing may be connected to this one."""
        shutil.copytree(self.data_dir, data_dir, dirs_exist_ok=True)
        database = f"relay_{secrets.token_hex(4)}"
        if self.postgres:
            self.postgres.create_database(database, template=self.database)
        return Installation(data_dir, self.stand_in, self.postgres, database)

    def tenant(self, server, **fields):
        """A new tenant with the skill `helper`. `fields` are the operator's settings for it."""
        from sessions_app.tenants import create_tenant  # needs Django's apps to be loaded

        with self.orm():
            row, api_key, admin_key = create_tenant(f"t-{secrets.token_hex(4)}")
            tenant = Tenant(row.slug, server.url, api_key, admin_key, self.stand_in, row)
            tenant.configure(**fields)
        tenant.skill()
        return tenant

    def close(self):
        for process in reversed(self.processes):
            process.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
