"""Keeping this process's lease, and finding the running runs that nobody is working on."""

import time
from collections.abc import Container

from django.conf import settings

from runs_app.store import queue
from runs_app.store.queue import Running
from sessions_app.bus import PROCESS
from sessions_app.database import Threads, in_thread

# Its own thread, so that no amount of work can cost this process its lease.
_on_lease = Threads("lease", 1)


class Survey:
    def __init__(self) -> None:
        self._strays: set[str] = set()
        self._renewed_at = self._steady_from = 0.0

    async def renew_lease(self) -> None:
        await _on_lease(queue.renew_lease)
        now, half = time.monotonic(), settings.RELAY_LEASE_SECONDS / 2
        if self._renewed_at and now - self._renewed_at > half:
            # After an outage all leases look expired. The others get time to renew theirs.
            self._steady_from = now + half
        self._renewed_at = now

    async def give_up_lease(self) -> None:
        await _on_lease(queue.give_up_lease)

    async def abandoned(self, running: list[Running], held: Container[str]) -> list[Running]:
        # Ours, but with no task: the commit that claimed it seemed to fail. It must be seen twice,
        # because a task also starts a moment after that commit.
        strays = {each.id for each in running if each.process == PROCESS and each.id not in held}
        lost, self._strays = strays & self._strays, strays - self._strays
        dead = await self._dead_among({each.process for each in running} - {PROCESS})
        return [each for each in running if each.id in lost or each.process in dead]

    async def _dead_among(self, processes: set[str]) -> set[str]:
        steady_until = self._renewed_at + settings.RELAY_LEASE_SECONDS / 2
        if processes and self._steady_from <= time.monotonic() < steady_until:
            return processes - await in_thread(queue.live_processes)
        return set()
