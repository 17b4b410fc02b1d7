"""Runs jobs over two processes while breaking them, their database links, Redis and PostgreSQL.

The seed fixes the jobs, the decisions and the order of faults; the timing is the machine's. The
exit status is 1 if a guarantee was broken, or if the faults struck no work in flight.
"""

import argparse
import asyncio
import contextlib
import sys
import time
from pathlib import Path

import aiohttp
import uvloop

from tests.support.shop.server import Shop
from tests.support.waiting import until

from ..figures import show
from .audit import Audit
from .cluster import EFFECTS, TOOL_MS, Cluster, running_cluster
from .customer import Customer
from .outside import OutsideAgents
from .plan import FULL, SHORT, Round, draw_rounds
from .sdk_user import SdkUser
from .shoppers import Shoppers

SETTLING_SECONDS = 90  # for the last runs to end, after the last fault
QUIET_SECONDS = 3  # after which a customer takes its process for frozen, and tries again
MOST_UNFINISHED = 40
SDK_USERS = 6  # for each fault


def strike(cluster: Cluster, plan: Round) -> None:
    def effects() -> int:
        return len(cluster.stand_in.tool_calls(EFFECTS))

    awaited = effects() + plan.after_effects
    with contextlib.suppress(TimeoutError):
        until(lambda: effects() >= awaited, deadline=3)
    time.sleep(plan.delay_seconds)
    cluster.inflict(plan.fault, plan.victim)


async def settle(tasks: list[asyncio.Task[None]], unfinished: int, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while len(pending := [task for task in tasks if not task.done()]) > unfinished:
                await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)


async def play(
    cluster: Cluster, shoppers: Shoppers, outside: OutsideAgents, rounds: list[Round]
) -> tuple[list[Customer], list[SdkUser]]:
    headers = {"Authorization": f"Bearer {cluster.keys['admin_key']}"}
    timeout = aiohttp.ClientTimeout(sock_read=QUIET_SECONDS)
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    customers, sdk_users, tasks, errands = [], [], [], []
    async with (
        aiohttp.ClientSession(headers=headers, timeout=timeout, connector=connector) as http,
        asyncio.TaskGroup() as group,
    ):
        for number, plan in enumerate(rounds, 1):
            await settle(tasks, MOST_UNFINISHED, 5)
            print(f"Fault {number} of {len(rounds)}: {plan.fault}", file=sys.stderr)
            arrivals = [Customer(job, cluster, http) for job in plan.jobs]
            customers += arrivals
            tasks += [group.create_task(customer.see_through()) for customer in arrivals]
            for n in range(SDK_USERS):
                sdk_users.append(user := SdkUser(f"sdk{number:02}-{n}", cluster, plan.jobs[n].seed))
                tasks.append(group.create_task(user.pay()))
            tasks += [group.create_task(visit) for visit in shoppers.arrive(number)]
            errands += [group.create_task(errand) for errand in outside.arrive(number, http)]
            await asyncio.to_thread(strike, cluster, plan)
        tasks += errands  # They had no part in pacing the faults.
        await settle(tasks, 0, SETTLING_SECONDS)
        for task in tasks:
            task.cancel()
    return customers, sdk_users


def save_logs(cluster: Cluster, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    first, second = cluster.servers
    for name, process in {"first": first, "second": second, "postgres": cluster.postgres}.items():
        (folder / f"{name}.log").write_text(process.output)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--short", action="store_true", help="each kind of fault once")
    parser.add_argument("--logs", type=Path, metavar="DIR", help="keep the servers' output here")
    options = parser.parse_args()
    size = SHORT if options.short else FULL
    with running_cluster() as cluster, contextlib.ExitStack() as afterwards:
        if options.logs:
            afterwards.callback(save_logs, cluster, options.logs)
        shoppers = Shoppers(cluster, afterwards.enter_context(Shop(TOOL_MS / 1000)), options.seed)
        rounds = draw_rounds(options.seed, size)
        outside = OutsideAgents(cluster, options.seed, 0 if options.short else len(rounds))
        audit = Audit(cluster, *uvloop.run(play(cluster, shoppers, outside, rounds)))
        faults = ", ".join(f"{count} {fault}" for fault, count in size.faults.items())
        struck = show(
            f"Seed {options.seed}; faults: {faults}",
            audit.evidence() + shoppers.evidence() + outside.evidence(),
        )
        held = show("Guarantees", audit.guarantees() + shoppers.guarantees() + outside.guarantees())
    return 0 if struck and held else 1


if __name__ == "__main__":
    sys.exit(main())
