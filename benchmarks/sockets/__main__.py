"""Relays tokens through Relay and through a textbook Channels relay, then holds idle sockets.

Every server, with its database and Redis, is on one core, and CPU includes them all. Figures are
medians. The exit status is 1 if a target is missed.
"""

import argparse
import contextlib
import statistics
import sys
from collections.abc import Iterator

import uvloop

from tests.support.processes import Process, free_port, listens
from tests.support.services import Redis

from .. import machine
from ..compare import spread
from ..figures import Figure, show
from ..rig import RAISED_LIMITS, Relay, Rig, add_profile_option, on_server_core, pinned_rig
from .idle import idle_sockets
from .load import AGENT_ID, Doors, Result, measure

TARGETS = {"one": 8, "two": 3}
TITLES = {"textbook": "the textbook relay", "one": "one process", "two": "two processes and Redis"}

Setup = tuple[Doors, list[Process | None]]


class Textbook(Process):
    def __init__(self) -> None:
        self.port = free_port()
        super().__init__([sys.executable, "-m", "benchmarks.sockets.textbook", self.port])

    def ready(self) -> bool:
        return listens(self.port)


def doors_of(relay: Relay, agents_server: Process) -> Doors:
    token = relay.tenant.save("agents", agent_id=AGENT_ID, kind="connected")["token"]
    return Doors(
        f"{relay.server.url}/v1/ws/app?token={relay.tenant.chat.key}",
        f"{agents_server.url}/v1/ws/agent?token={token}",
    )


@contextlib.contextmanager
def textbook(rig: Rig) -> Iterator[Setup]:
    with on_server_core(Textbook()) as server:
        url = f"http://127.0.0.1:{server.port}"
        yield Doors(f"{url}/app", f"{url}/agent"), [server]


@contextlib.contextmanager
def one_process(rig: Rig) -> Iterator[Setup]:
    with rig.relay() as relay:
        yield doors_of(relay, relay.server), [relay.server, rig.postgres]


@contextlib.contextmanager
def two_processes(rig: Rig) -> Iterator[Setup]:
    with (
        on_server_core(Redis()) as redis,
        rig.relay(RAISED_LIMITS | {"REDIS_URL": redis.url}) as relay,
        on_server_core(relay.site.server()) as other,
    ):
        yield doors_of(relay, other), [relay.server, other, redis, rig.postgres]


SETUPS = {"textbook": textbook, "one": one_process, "two": two_processes}


def measured(rig: Rig, name: str) -> Result:
    print(f"Measuring {TITLES[name]}", file=sys.stderr)
    with SETUPS[name](rig) as (doors, processes):
        pids = [process.pid for process in processes if process]
        return uvloop.run(measure(doors, lambda: sum(map(machine.cpu_seconds, pids))))


def token_rates(rig: Rig, names: list[str], repeat: int) -> list[Figure]:
    names = ["textbook", *names]
    rounds = [{name: measured(rig, name) for name in names} for _ in range(repeat)]
    rates = {name: [each[name].tokens_per_s for each in rounds] for name in names}
    return [
        Figure(
            TITLES[name],
            statistics.median(rates[name]) / statistics.median(rates["textbook"]),
            "x",
            (">=", TARGETS[name]) if name in TARGETS else None,
            f"{spread(rates[name])} tokens/s, "
            f"{spread([each[name].cpu_us_per_token for each in rounds])} µs of CPU each",
        )
        for name in names
    ]


def idle(rig: Rig, count: int) -> list[Figure]:
    with rig.relay() as relay:
        return uvloop.run(idle_sockets(relay, doors_of(relay, relay.server), count))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.sockets", description=__doc__)
    parts = [*TARGETS, "idle"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--database",
        choices=["sqlite", "postgres"],
        default="postgres",
        help="SQLite leaves out the two processes",
    )
    parser.add_argument("--repeat", type=int, default=3, help="rounds (default: 3)")
    parser.add_argument("--sockets", type=int, default=5000, help="idle ones (default: 5000)")
    add_profile_option(parser)
    return parser.parse_args()


def main() -> int:
    options, met = parse_options(), []
    print(machine.description())
    with pinned_rig(options.database, options.profile) as rig:
        possible = list(TARGETS) if rig.postgres else ["one"]
        if names := [name for name in possible if name in options.only]:
            rates = token_rates(rig, names, options.repeat)
            met.append(show(f"Tokens per second, on {options.database}", rates))
        if "idle" in options.only:
            met.append(show(f"Idle sockets, on {options.database}", idle(rig, options.sockets)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
