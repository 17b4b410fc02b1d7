"""Starts a process's background work, and stops it gracefully."""

import asyncio
import functools
import gc
import logging
import os
import signal
import threading
from typing import Any

from django.conf import settings

from relay_site.notifications.dispatcher import dispatcher
from relay_site.server import tasks
from relay_site.server.connections import deadlines
from runs_app.engine.worker import worker
from runs_app.evals.runner import runner
from runs_app.models import Run
from runs_app.store import erasure, retention
from runs_app.store.batches import until_done
from runs_app.tracing import export as traces
from sessions_app import storage
from sessions_app.auth import revocations
from sessions_app.database import Threads, in_thread
from sessions_app.lib.background import repeat, spawn
from sessions_app.lib.bus import bus
from skills_app.configuration import discovery
from skills_app.knowledge.models import renew_old_terms
from skills_app.network.guard import close_sessions
from skills_app.tools.connectors.mcp import close_idle_sessions
from skills_app.tools.sandbox import pool

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
# A process that is still alive this long after its drain period is ended by force.
EXIT_SECONDS = 10

logger = logging.getLogger(__name__)
_on_retention = Threads("retention", 1)


class Runtime:
    def __init__(self) -> None:
        self.is_stopping = asyncio.Event()
        self._starting: asyncio.Task[None] | None = None
        self._stopping: asyncio.Task[None] | None = None

    def start(self) -> asyncio.Future[None]:
        self._starting = self._starting or spawn(self._start())
        return asyncio.shield(self._starting)

    def stop(self) -> asyncio.Task[None]:
        _limit_time_to_exit()
        self._stopping = self._stopping or spawn(self._stop())
        return self._stopping

    async def run_until_signalled(self) -> None:
        signalled = asyncio.Event()
        for each in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(each, signalled.set)
        await self.start()
        await signalled.wait()
        await self.stop()

    async def lifespan(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        await receive()
        for each in STOP_SIGNALS:
            self._stop_on(each)
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self.stop()
        await send({"type": "lifespan.shutdown.complete"})

    def _stop_on(self, number: signal.Signals) -> None:
        """Start draining on the signal itself.

        uvicorn announces shutdown only after its connections have closed, and draining is what
        closes them.
        """
        loop, servers_handler = asyncio.get_running_loop(), signal.getsignal(number)

        def handle(*args: Any) -> None:
            _limit_time_to_exit()  # Also called here, in case the event loop is stuck.
            loop.call_soon_threadsafe(self.stop)
            if callable(servers_handler):
                servers_handler(*args)

        signal.signal(number, handle)

    async def _start(self) -> None:
        bus.start()
        traces.start()
        await worker.start()
        spawn(repeat(revocations.check, every=revocations.CHECK_SECONDS))
        spawn(repeat(discovery.refresh_due, every=60))
        waiting = Run.objects.filter(status=Run.Status.AWAITING_APPROVAL).values("session")
        spawn(repeat(lambda: close_idle_sessions(waiting), every=60))
        spawn(repeat(lambda: _on_retention(retention.sweep), every=3600))
        spawn(repeat(deadlines.abort_overdue, every=1))
        spawn(repeat(lambda: until_done(erasure.continue_erasures), every=1))
        spawn(repeat(storage.recount_due, every=1))
        spawn(repeat(lambda: in_thread(renew_old_terms), every=3600))
        tasks.start()
        runner.start()
        dispatcher.start()
        gc.freeze()  # modules live for ever, so the collector need not walk them

    async def _stop(self) -> None:
        self.is_stopping.set()
        await asyncio.gather(runner.stop(), worker.drain())
        await dispatcher.stop()
        await close_sessions()
        await pool.close()
        await asyncio.to_thread(traces.stop)


@functools.cache
def _limit_time_to_exit() -> None:
    """Python waits for its threads at exit, and one may be stuck on a database or a disk."""

    def exit_by_force() -> None:
        logger.error("The process did not stop in time, and ends now.")
        os._exit(1)

    timer = threading.Timer(settings.RELAY_DRAIN_SECONDS + EXIT_SECONDS, exit_by_force)
    timer.daemon = True
    timer.start()


runtime = Runtime()
