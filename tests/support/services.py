"""Throwaway PostgreSQL and Redis servers on loopback."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg

from .processes import Process, clean_environment, free_port


def postgres_programs():
    """The folder of PostgreSQL's server programs, which Debian keeps off the path."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    folders = [initdb.parent for initdb in installed]
    return max(folders, key=lambda folder: float(folder.parent.name), default=None)


def pgvector_programs():
    """The folder of a PostgreSQL that has pgvector, or None. docs/knowledge.md installs one."""
    folder = Path(os.environ.get("PGVECTOR_BIN", "/opt/pgvector/bin"))
    return folder if (folder / "initdb").exists() else None


def missing_programs():
    found = {"PostgreSQL": postgres_programs(), "Redis": shutil.which("redis-server")}
    return [name for name, path in found.items() if not path]


def unprivileged_account():
    """Options for Popen: PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    names = {account.pw_name for account in pwd.getpwall()}
    account = pwd.getpwnam("postgres" if "postgres" in names else "nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


class Postgres(Process):
    """A new cluster. Unless `durable`, it survives its own crash but not the machine's."""

    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave

    def __init__(self, port=None, durable=True, max_connections=100, programs=None):
        self.port = port or free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="relay-postgres-"))
        self.programs = programs = programs or postgres_programs()
        account = unprivileged_account()
        if account:
            os.chown(self.folder, account["user"], account["group"])
        cluster = ["-U", "relay", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [programs / "initdb", "-D", self.folder, *cluster],
            env=clean_environment(),
            cwd=self.folder,
            check=True,
            stdout=subprocess.DEVNULL,
            **account,
        )
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "fsync": "on" if durable else "off",
            "max_connections": max_connections,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        command = [programs / "postgres", "-D", self.folder, *options]
        super().__init__(command, cwd=self.folder, **account)

    def url(self, database="postgres"):
        return f"postgres://relay@127.0.0.1:{self.port}/{database}"

    def ready(self):
        try:
            psycopg.connect(self.url(), connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True

    def create_database(self, name, template="template1"):
        """Returns the new database's URL."""
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f'CREATE DATABASE "{name}" TEMPLATE "{template}"')
        return self.url(name)

    def dump(self, database):
        command = [self.programs / "pg_dump", self.url(database)]
        return subprocess.run(command, capture_output=True, check=True).stdout

    def load(self, database, dump):
        options = ["--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", f"--file={dump}"]
        command = [self.programs / "psql", *options, self.url(database)]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

    def kill(self):
        """Stops as in a crash. Its backends leave the process group, so it must end them itself."""
        if self.running:
            self.thaw()
            self.child.send_signal(signal.SIGQUIT)
            self.wait()

    def close(self):
        super().close()
        shutil.rmtree(self.folder)


class Redis(Process):
    """A Redis that keeps nothing over a restart."""

    def __init__(self, port=None):
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        options = ["--port", self.port, "--bind", "127.0.0.1", "--save", "", "--appendonly", "no"]
        super().__init__(["redis-server", *options], cwd=tempfile.gettempdir())

    def ready(self):
        try:
            with socket.create_connection(("127.0.0.1", self.port), 5) as connection:
                connection.sendall(b"PING\r\n")
                return connection.recv(16).startswith(b"+PONG")
        except OSError:
            return False
