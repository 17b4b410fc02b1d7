"""Measures search's speed and quality, and ingestion's effect on chat, with the default model.

Each has a new server, on one core with its database. The exit status is 1 if a target is missed.
"""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

from tests.support.services import pgvector_programs

from .. import machine
from ..figures import show
from ..rig import RAISED_LIMITS, add_profile_option, pinned_rig
from .cranfield import cranfield
from .identifiers import identifiers
from .ingestion import ingestion
from .latency import latency
from .quality import quality

PASSAGES = {"sqlite": 10_000, "postgres": 100_000, "pgvector": 100_000}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.knowledge", description=__doc__)
    parser.add_argument(
        "--only", choices=["quality", "identifiers", "latency", "ingestion", "cranfield"]
    )
    parser.add_argument(
        "--cranfield", type=Path, metavar="FOLDER", help="the Cranfield collection. It needs bm25s"
    )
    parser.add_argument("--database", choices=PASSAGES, help="default: each in turn")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="divide the sizes by N")
    add_profile_option(parser)
    options = parser.parse_args()
    if options.database in (None, "pgvector") and not pgvector_programs():
        parser.error("set PGVECTOR_BIN to a PostgreSQL with pgvector, or name another --database")
    if options.only == "cranfield" and not options.cranfield:
        parser.error("give the collection's folder with --cranfield")
    return options


def measure(database: str, options: argparse.Namespace, models: str) -> list[bool]:
    benchmarks = {
        "quality": quality,
        "identifiers": identifiers,
        "latency": functools.partial(latency, passages=PASSAGES[database] // options.shrink),
        "ingestion": ingestion,
    }
    if options.cranfield:
        benchmarks["cranfield"] = functools.partial(cranfield, folder=options.cranfield)
    kind = "sqlite" if database == "sqlite" else "postgres"
    programs, met = pgvector_programs() if database == "pgvector" else None, []
    with pinned_rig(kind, options.profile, programs) as rig:
        for name in [options.only] if options.only else benchmarks:
            with rig.relay(RAISED_LIMITS | {"RELAY_MODELS_DIR": models}) as relay:
                met.append(show(f"{name}, on {database}", benchmarks[name](relay)))
    return met


def main() -> int:
    options = parse_options()
    print(machine.description())
    with tempfile.TemporaryDirectory(prefix="relay-models-") as models:
        databases = [options.database] if options.database else PASSAGES
        met = [each for database in databases for each in measure(database, options, models)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
