"""Showing a connected agent's tool calls in its event's run, while that run has a task."""

import asyncio
import time

from runs_app.connected.links import Exchange
from runs_app.models import Run
from runs_app.store.agent_calls import ChildCalls
from sessions_app.database import retry_db
from sessions_app.lib.bus import PROCESS

POLL_SECONDS = 1  # The calls are read this often in case the bus has lost a hint.
# A run pauses once its agent has been silent for so long. The first figure leaves time for calls
# that are made together, and the second for the frames that a run was resumed to receive.
QUIET_SECONDS, RESUMED_SECONDS = 0.1, 0.6


class Progress:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._run = exchange, exchange.execution.run
        self._calls = ChildCalls(self._run.id)
        self._read_at = self._pauses_from = time.monotonic()
        self.hint: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def restore(self) -> None:
        """Go on from what the run's earlier tasks have stored."""
        if self._run.plan_id:
            self._calls = await retry_db(ChildCalls.load, self._run.id)
            self._pauses_from = time.monotonic() + RESUMED_SECONDS
            self.note_hint()

    def note_hint(self, _: object = None) -> None:
        if not self.hint.done():
            self.hint.set_result(None)

    @property
    def has_open_calls(self) -> bool:
        return bool(self._calls.statuses)

    @property
    def all_wait(self) -> bool:
        return self._calls.all_wait

    async def catch_up(self) -> None:
        if self.hint.done() or (
            self._run.plan_id and time.monotonic() - self._read_at > POLL_SECONDS
        ):
            await self._read()

    async def may_pause(self) -> bool:
        """Whether only people can move the run on. A call that changes from now on resumes it."""
        if not self._is_idle:
            return False
        own = Run.objects.filter(pk=self._run.id, process=PROCESS)
        await retry_db(lambda: own.update(nudged=False))
        await self._read()
        return self._is_idle and not self._exchange.ending.done()

    async def close(self) -> None:
        if self._run.plan_id and self._run.is_delivered:
            self._exchange.tell(await retry_db(self._calls.close))

    @property
    def _is_idle(self) -> bool:
        quiet_at = max(self._exchange.heard_at + QUIET_SECONDS, self._pauses_from)
        return self.all_wait and time.monotonic() >= quiet_at

    async def _read(self) -> None:
        self.hint, self._read_at = asyncio.get_running_loop().create_future(), time.monotonic()
        if events := await retry_db(self._calls.read):
            self._exchange.tell(events)
            self._exchange.heard_at = self._pauses_from = time.monotonic()
            await self._exchange.execution.commit()
