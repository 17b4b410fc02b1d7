"""What every benchmark stands on: the stand-in model, a database, and Relay set up over REST."""

import argparse
import contextlib
import secrets
import signal
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psycopg

from tests.support.processes import Process
from tests.support.relay import Site
from tests.support.services import Postgres
from tests.support.stand_in import StandIn
from tests.support.tenant import Tenant

from . import machine
from .caller import SKILL, Caller, Json

# Every limit stays on, and is checked as usual, but none is reached.
RAISED_LIMITS = {
    "RELAY_RATE_LIMIT_PER_MINUTE": 10_000_000,
    "RELAY_MAX_ACTIVE_RUNS": 100_000,
    "RELAY_TENANT_BUDGET_USD": 1_000_000,
}


@dataclass(frozen=True)
class Rig:
    stand_in: StandIn
    postgres: Postgres | None  # without it, SQLite
    profile: Path | None = None

    @contextlib.contextmanager
    def storage(self) -> Iterator[tuple[Path, str | None]]:
        """An empty folder and, on PostgreSQL, the URL of an empty database."""
        with tempfile.TemporaryDirectory(prefix="relay-benchmark-") as folder:
            if self.postgres is None:
                yield Path(folder), None
                return
            name = f"bench_{secrets.token_hex(4)}"
            yield Path(folder), self.postgres.create_database(name)
            # Its autovacuum would otherwise be charged to the next server.
            with psycopg.connect(self.postgres.url(), autocommit=True) as connection:
                connection.execute(f"DROP DATABASE {name} WITH (FORCE)")

    @contextlib.contextmanager
    def site(self, settings: Json) -> Iterator[Site]:
        with self.storage() as (folder, url):
            yield Site(folder, self.stand_in.settings | {"DATABASE_URL": url} | settings)

    @contextlib.contextmanager
    def relay(self, limits: Json = RAISED_LIMITS) -> Iterator["Relay"]:
        """A new installation, serving."""
        with self.site(limits) as site, on_server_core(site.server()) as server:
            relay = Relay(self, site, server)
            with profiled(server, self.profile):
                yield relay


class Deployment:
    """A server under measurement, with its database."""

    def __init__(self, rig: Rig, server: Process) -> None:
        self.rig, self.server = rig, server

    def caller(self) -> Caller:
        raise NotImplementedError

    def cpu_seconds(self) -> float:
        processes = filter(None, [self.server, self.rig.postgres])
        return sum(machine.cpu_seconds(process.pid) for process in processes)

    def memory_mb(self) -> float:
        return machine.memory_mb(self.server.pid)


class Relay(Deployment):
    def __init__(self, rig: Rig, site: Site, server: Process) -> None:
        super().__init__(rig, server)
        self.site = site
        self.tenant = self.add_tenant(site.create_tenant("bank"))

    def add_tenant(self, keys: Json) -> Tenant:
        """Gives the tenant that `create_tenant` printed the skill `bench` and tool `call_bank`."""
        tenant = tenant_at(self.server, keys, self.rig.stand_in)
        config = {"baseUrl": self.rig.stand_in.url, "description": "Call the bank's API."}
        tenant.save("connectors", type="http", id="bank", name="Bank", config=config)
        prompt = "You are a bank's assistant."
        tenant.save("skills", name=SKILL, systemPrompt=prompt, connectorIds=["bank"])
        return tenant

    def caller(self) -> Caller:
        return Caller(self.server.url, self.tenant.chat.key)

    def admin(self) -> Caller:
        return Caller(self.server.url, self.tenant.admin.key)


def tenant_at(server: Process, keys: Json, stand_in: StandIn) -> Tenant:
    return Tenant(keys["tenant"], server.url, keys["api_key"], keys["admin_key"], stand_in)


@contextlib.contextmanager
def on_server_core(process: Process) -> Iterator[Process]:
    """Runs the process there for the block, and shows its last output if the block fails."""
    with contextlib.closing(process):
        with machine.pinned(machine.SERVER_CORES):
            process.launch()
        process.wait_ready()
        try:
            yield process
        except Exception:
            print(process.output[-3000:], file=sys.stderr)
            raise


@contextlib.contextmanager
def profiled(server: Process, path: Path | None) -> Iterator[None]:
    if path is None:
        yield
        return
    spy = [Path(sys.executable).with_name("py-spy"), "record", "--pid", server.pid]
    kind = "flamegraph" if path.suffix == ".svg" else "raw"
    options = ["--subprocesses", "--nonblocking", "--rate", 200, "--format", kind]
    with Process([*spy, *options, "--output", path.resolve()]) as recorder:
        recorder.stop_signal = signal.SIGINT
        yield
        recorder.stop()
    print(f"The profile is in {path}.", file=sys.stderr)


@contextlib.contextmanager
def pinned_rig(database: str, profile: Path | None, programs: Path | None = None) -> Iterator[Rig]:
    """The stand-in and this process on the load's cores, and PostgreSQL on the server's."""
    machine.allow_open_files(16_384)
    machine.clean_up_if_terminated()
    with contextlib.ExitStack() as stack:
        stack.enter_context(machine.pinned(machine.LOAD_CORES))
        stand_in = stack.enter_context(StandIn())
        wanted = database == "postgres"
        postgres = (
            stack.enter_context(on_server_core(Postgres(programs=programs))) if wanted else None
        )
        yield Rig(stand_in, postgres, profile)


def add_profile_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--profile",
        type=Path,
        metavar="FILE",
        help="record the last Relay server with py-spy: a flame graph if FILE ends in .svg, "
        "else one stack a line with its count",
    )
