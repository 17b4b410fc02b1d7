"""Times every page in a tenant with 200,000 runs, a tenth of which needed an approval.

Each page must also make as many queries as it did with 2,000. The exit status is 1 on a miss.
"""

import argparse
import statistics
import sys
import time

from tests.support.pages import Visitor
from tests.support.relay import Site
from tests.support.scripts import script, use
from tests.support.tenant import Tenant

from .. import machine
from ..figures import Figure, none_of, show
from ..rig import RAISED_LIMITS, on_server_core, pinned_rig, tenant_at
from ..shell import shell

TARGET_MS = 300
FEW_RUNS = 2000
REPEATS = 5
PENDING = 60


def make_real_runs(tenant: Tenant) -> None:
    """Twenty to copy, of which two were approved and one failed, and some that still wait."""
    tenant.skill()
    tenant.tool("refund", "POST")
    question = "My parcel has not come, and the tracking page says nothing. Where is it? "
    refund = script(use("refund", order="A-1042", amount=120), {"words": 60})
    for number in range(17):
        tenant.chat.say(question + script({"words": 60}), f"real-{number}")
    tenant.chat.send(script({"fail": {"status": 400, "times": 9}}), "real-failed")
    for number in range(2):
        run_id = tenant.chat.say(refund, f"real-approved-{number}")["run_id"]
        tenant.admin.approve(run_id)
        tenant.admin.wait(run_id, "done")
    for number in range(PENDING):
        tenant.chat.say(refund, f"waiting-{number}")


def grow(site: Site, runs: int, username: str) -> dict[str, list]:
    """The address of each page and its number of queries, once the tenant has that many runs."""
    shell(site, "pages.history", "add_runs", runs)
    return shell(site, "pages.history", "count_queries", username)


def timed(admin: Visitor, name: str, address: str, queries: int) -> Figure:
    times = []
    for _ in range(REPEATS + 1):
        started = time.perf_counter()
        admin.http.get(address).raise_for_status()
        times.append((time.perf_counter() - started) * 1000)
    note = f"{queries} queries; slowest {max(times[1:]):.0f} ms"
    return Figure(name, statistics.median(times[1:]), "ms", ("<", TARGET_MS), note)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.pages", description=__doc__)
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="postgres")
    parser.add_argument("--runs", type=int, default=200_000)
    options = parser.parse_args()
    print(machine.description())
    with (
        pinned_rig(options.database, None) as rig,
        rig.site(RAISED_LIMITS) as site,
        on_server_core(site.server()) as server,
    ):
        keys = site.create_tenant("shop", "--admin", "ann")
        make_real_runs(tenant_at(server, keys, rig.stand_in))
        few, many = (grow(site, runs, "ann") for runs in (FEW_RUNS, options.runs))
        admin = Visitor(server.url)
        admin.post("/admin/login/", username="ann", password=keys["password"])
        figures = [timed(admin, name, *page) for name, page in many.items()]
    grown = [name for name in many if many[name][1] > few[name][1]]
    title = f"{options.runs:,} runs, on {options.database}: the median of {REPEATS}"
    return 0 if show(title, [*figures, none_of("pages whose queries grew", grown)]) else 1


if __name__ == "__main__":
    sys.exit(main())
