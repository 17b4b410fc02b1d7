"""Runs the scale benchmarks, and prints each figure beside its target.

Each has a new server, on one core with its database. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import time

import uvloop

from .. import machine
from ..figures import show
from ..rig import add_profile_option, pinned_rig
from .approvals import waiting_approvals
from .configuration import applying, backtest
from .long_session import long_session
from .policy import policy_cost
from .size import Size
from .sizes import DIMENSIONS
from .soak import soak
from .startup import startup
from .streams import open_streams

BENCHMARKS = {
    "startup": startup,
    "streams": open_streams,
    "approvals": waiting_approvals,
    "policy": policy_cost,
    "apply": applying,
    "backtest": backtest,
    "session": long_session,
    **DIMENSIONS,
    "soak": soak,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    known = ", ".join(BENCHMARKS)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{known} (default: all)")
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="postgres")
    parser.add_argument("--minutes", type=float, default=10, help="of the soak (default: 10)")
    parser.add_argument(
        "--shrink", type=int, default=1, metavar="N", help="divide the large counts by N"
    )
    add_profile_option(parser)
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {', '.join(unknown)}; choose from {known}")
    return options


def main() -> int:
    options = parse_options()
    size, met = Size(options.shrink, options.minutes), []
    print(machine.description())
    with pinned_rig(options.database, options.profile) as rig:
        for name in options.names or BENCHMARKS:
            started = time.monotonic()
            figures = uvloop.run(BENCHMARKS[name](rig, size))
            title = f"{name}, on {options.database} ({time.monotonic() - started:.0f} s)"
            met.append(show(title, figures))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
