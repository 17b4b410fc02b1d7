"""How the sandbox's children are shared out, with jobs that last until the test ends them."""

import asyncio

import pytest

from skills_app.tools.sandbox import slots

pytestmark = pytest.mark.once


class Jobs:
    def __init__(self):
        self.running, self._slots = [], slots.Slots()
        self._tasks = []  # The event loop keeps only weak references to them.

    async def start(self, *owners):
        tasks = [asyncio.create_task(self._work(owner)) for owner in owners]
        self._tasks += tasks
        await self.settle()
        return tasks

    async def end(self, *tasks):
        for task in tasks:
            task.cancel()
        await self.settle()

    async def settle(self):
        for _ in range(50):
            await asyncio.sleep(0)

    async def _work(self, owner):
        async with self._slots.one_for(owner):
            self.running.append(owner)
            try:
                await asyncio.Event().wait()
            finally:
                self.running.remove(owner)


def test_slow_jobs_let_in_tenants_with_nothing_running_up_to_a_cap(monkeypatch):
    async def check(jobs):
        await jobs.start(*"abcd" * 10)
        assert sorted(jobs.running) == sorted("abcd" * 4)
        newcomers = await jobs.start(*range(40), 0)
        assert sorted(jobs.running[16:]) == list(range(40))
        await jobs.end(newcomers[0])
        assert (jobs.running.count(0), len(jobs.running)) == (1, 56)
        await jobs.start(*range(40, 100))
        assert len(jobs.running) == 64

    monkeypatch.setattr(slots, "SLOW_SECONDS", 0)
    asyncio.run(check(Jobs()))


def test_quick_jobs_are_waited_for_and_whoever_has_least_goes_next(monkeypatch):
    async def check(jobs):
        busy = await jobs.start(*"abcde" * 4)
        gave_up, _ = await jobs.start("impatient", "new")
        assert len(jobs.running) == 16
        await jobs.end(gave_up, busy[0])
        assert (jobs.running[-1], len(jobs.running)) == ("new", 16)
        await jobs.end(*busy)
        await jobs.start(*range(20))
        assert jobs.running == ["new", *range(15)]

    monkeypatch.setattr(slots, "SLOW_SECONDS", 600)
    asyncio.run(check(Jobs()))
