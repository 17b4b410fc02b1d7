"""Sends a new Relay odd request bodies, socket frames, cursors, model streams, specs and documents.

The seed fixes the inputs. The exit status is 1 on a 5xx, a logged error, a socket that dies with
no close code, a limit that is not where it is said to be, or a cap on CPU or memory that is passed.
It needs Linux.
"""

import argparse
import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks.figures import Figure, show
from benchmarks.rig import RAISED_LIMITS, Rig, pinned_rig
from tests.fuzz.socket_frames import Sockets
from tests.support.tenant import Tenant

from . import attachments, bodies, cursors, documents, mcp_messages, specs, streams
from .watch import Case, Watch


def frames(tenant: Tenant, dice: random.Random, count: int) -> Iterator[Case]:
    with contextlib.closing(Sockets(tenant)) as sockets:
        yield from sockets.at_limits()
        yield from sockets.extremes()
        yield from sockets.mangled(dice, count // 2)


class Part(NamedTuple):
    cases: Callable[[Tenant, random.Random, int], Iterator[Case]]
    count: int  # of random inputs, beside the fixed ones
    cpu_cap: float  # seconds for one input, of the server and its children


PARTS = {
    "bodies": Part(bodies.cases, 1500, 3),
    "frames": Part(frames, 2000, 3),
    "cursors": Part(cursors.cases, 1000, 3),
    "mcp": Part(mcp_messages.cases, 1000, 3),
    "streams": Part(streams.cases, 200, 3),
    "documents": Part(documents.cases, 200, 5),
    "attachments": Part(attachments.cases, 200, 5),
    "specs": Part(specs.cases, 300, 20),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scale", type=float, default=1, help="times the usual random inputs")
    parser.add_argument("--seconds", type=int, default=600, help="for each part (default: 600)")
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="postgres")
    return parser.parse_args()


def fuzz(rig: Rig, part: Part, options: argparse.Namespace) -> list[Figure]:
    """On a server of its own, so that a part finds the same when it is run alone."""
    # With an endpoint for embeddings, no local model is downloaded.
    settings = RAISED_LIMITS | {"RELAY_EMBEDDING_URL": rig.stand_in.tool_url("embeddings")}
    with rig.relay(settings) as relay:
        relay.tenant.skill()
        count = round(part.count * options.scale)
        cases = part.cases(relay.tenant, random.Random(options.seed), count)
        return Watch(relay.server, part.cpu_cap).run(cases, options.seconds)


def main() -> int:
    options = parse_options()
    print(f"Seed {options.seed}, on {options.database}")
    with pinned_rig(options.database, None) as rig:
        met = [show(name.title(), fuzz(rig, PARTS[name], options)) for name in options.only]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
