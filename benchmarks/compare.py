"""Runs the same workloads on Relay and on Agno AgentOS, and prints the ratios beside the targets.

The two take turns on each workload, each time on a new server and an empty database. A ratio is the
median of the rounds' ratios, so that the machine's slow spells weigh on both sides alike. Ranges
are in brackets; CPU includes the database's. The exit status is 1 if a target is missed.
"""

import argparse
import itertools
import statistics
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import uvloop

from tests.support.processes import ROOT

from . import machine
from .figures import Figure, number, show
from .load import WORKLOADS, Result, measure
from .peer import agno
from .rig import Rig, add_profile_option, pinned_rig

Results = dict[tuple[str, str], list[Result]]  # by server and workload


class Row(NamedTuple):
    """A figure to compare, and by database how many times better than Agno's it should be."""

    workload: str
    field: str
    label: str
    targets: dict[str, float]
    more_is_better: bool = False


ROWS = [
    Row("turn", "turns_per_s", "turns per second", {"postgres": 5}, more_is_better=True),
    Row("turn", "cpu_ms_per_turn", "CPU ms per turn", {"postgres": 5, "sqlite": 2.5}),
    Row("turn", "memory_mb", "MB of memory", {}),
    Row("stream", "cpu_us_per_delta", "CPU µs per delta", {"postgres": 5, "sqlite": 3}),
    Row("first", "first_delta_ms", "ms to the first delta", {"postgres": 2}),
    Row("history", "cpu_ms_per_turn", "CPU ms per turn", {"postgres": 4}),
    Row("history", "prompt_tokens_per_turn", "prompt tokens per turn", {}),
]


def collect(rig: Rig, options: argparse.Namespace) -> Results:
    starters = {"relay": rig.relay, "agno": lambda: agno(rig, options.agno_env)}
    results: Results = defaultdict(list)
    servers = [options.only] if options.only else list(starters)
    for lap, name, server in itertools.product(range(options.repeat), options.workload, servers):
        print(f"Round {lap + 1} of {options.repeat}: {name} on {server}", file=sys.stderr)
        with starters[server]() as deployment:
            results[server, name].append(uvloop.run(measure(deployment, WORKLOADS[name])))
    return results


def spread(values: list[float]) -> str:
    span = f" [{number(min(values))}-{number(max(values))}]" if len(values) > 1 else ""
    return number(statistics.median(values)) + span


def compared(row: Row, results: Results, database: str) -> Figure:
    """Relay's advantage over Agno or, if only one of them ran, its own figure."""
    name = f"{row.workload}: {row.label}"
    values = {
        server: [getattr(result, row.field) for result in found]
        for (server, workload), found in results.items()
        if workload == row.workload
    }
    note = ", ".join(f"{server.title()} {spread(found)}" for server, found in values.items())
    if len(values) == 1:
        return Figure(name, statistics.median(*values.values()), note=note)
    pairs = zip(values["relay"], values["agno"], strict=True)
    ratios = [ours / theirs if row.more_is_better else theirs / ours for ours, theirs in pairs]
    target = (">=", row.targets[database]) if database in row.targets else None
    return Figure(name, statistics.median(ratios), "x", target, note)


def cache_share(results: Results) -> list[Figure]:
    if ("relay", "history") not in results:
        return []
    share = statistics.median(result.cached_percent for result in results["relay", "history"])
    return [Figure("history: Relay's prompt tokens read from the cache", share, "%", (">=", 90))]


def compare_on(database: str, options: argparse.Namespace) -> bool:
    with pinned_rig(database, options.profile) as rig:
        results = collect(rig, options)
    rows = [compared(row, results, database) for row in ROWS if row.workload in options.workload]
    subject = f"{options.only.title()} alone" if options.only else "Relay's advantage over Agno"
    return show(f"{subject}, on {database}", rows + cache_share(results))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument("--database", choices=["sqlite", "postgres", "both"], default="both")
    parser.add_argument("--workload", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--repeat", type=int, default=3, help="rounds (default: 3)")
    parser.add_argument("--only", choices=["relay", "agno"])
    parser.add_argument(
        "--agno-env",
        type=Path,
        default=ROOT / ".venv-agno",
        metavar="DIR",
        help="Agno's virtual environment, made on first use (default: .venv-agno)",
    )
    add_profile_option(parser)
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    print(machine.description())
    databases = ["postgres", "sqlite"] if options.database == "both" else [options.database]
    met = [compare_on(database, options) for database in databases]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
