"""Playing results in the background, slowly enough that real runs do not notice."""

import asyncio
import logging
from contextlib import suppress

from runs_app.engine.lease import lease
from runs_app.evals import cases, progress, results, trials
from runs_app.evals.stage import Stage, on_eval_thread
from runs_app.models import EvalResult
from sessions_app.errors import internal
from sessions_app.lib.background import logging_failure, repeat, spawn
from sessions_app.lib.bus import bus
from sessions_app.lib.shares import Pacer, Shares

POLL_SECONDS = 2
STOP_SECONDS = 3
# In one process: how many trials are played at once, and how many begin in a second.
TRIALS_FOR_TENANT = 4
TRIALS_IN_ALL = 16
TRIALS_PER_SECOND = 20

logger = logging.getLogger(__name__)


class Runner:
    def __init__(self) -> None:
        self._stages: dict[str, Stage] = {}
        self._playing: dict[str, asyncio.Task[None]] = {}
        self._tenants, self._slots = Shares(TRIALS_FOR_TENANT), asyncio.Semaphore(TRIALS_IN_ALL)
        self._pacer = Pacer(TRIALS_PER_SECOND)
        self._has_news = asyncio.Event()
        self._is_stopping = False

    def start(self) -> None:
        spawn(self._watch())

    async def stop(self) -> None:
        """Interrupt the trials. Another process, or the next start, plays them again."""
        self._is_stopping = True
        for stage in self._stages.values():
            stage.stop()
        if self._playing:
            await asyncio.wait(self._playing.values(), timeout=STOP_SECONDS)

    async def _watch(self) -> None:
        with bus.listening(results.TOPIC, lambda _: self._has_news.set()):
            await repeat(self._look_around, every=0.05)

    async def _look_around(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_news.wait(), POLL_SECONDS)
        self._has_news.clear()
        if self._is_stopping:
            return
        ours, claimed = await on_eval_thread(
            progress.look_around, {*self._playing}, lease.is_steady
        )
        for id in self._stages.keys() - ours:
            self._stages[id].stop()
        for result in claimed:
            self._playing[result.pk] = spawn(self._play(result))

    async def _play(self, result: EvalResult) -> None:
        with logging_failure("Ending an eval", result_id=result.pk):
            try:
                await self._play_cases(result)
            except Exception:
                logger.exception("The eval %s failed", result.pk)
                await on_eval_thread(results.end, result, "failed", internal().message)
        self._stages.pop(result.pk, None)
        del self._playing[result.pk]

    async def _play_cases(self, result: EvalResult) -> None:
        stage = self._stages[result.pk] = await on_eval_thread(Stage, result)
        stage.is_stopping = self._is_stopping
        ids = iter(await on_eval_thread(progress.unfinished_cases, result))

        async def take_cases() -> None:
            try:
                for id in ids:
                    while not stage.is_stopping and await self._play_trial(stage, id):
                        continue
            except Exception:
                stage.stop()
                raise

        workers = [spawn(take_cases()) for _ in range(TRIALS_FOR_TENANT)]
        await asyncio.wait(workers)
        await asyncio.gather(*workers)
        await on_eval_thread(progress.hand_back if stage.is_stopping else progress.finish, result)

    async def _play_trial(self, stage: Stage, case_id: int) -> bool:
        """Returns whether the case has more trials. It is read for each, as it may be erased."""
        result = stage.result
        async with self._tenants.of(result.tenant_id), self._slots:
            await self._pacer.wait(None, 1)
            if not (row := await on_eval_thread(progress.load_case, case_id)):
                return False
            trial = await trials.play(stage, cases.read(row.content))
            if not stage.is_stopping:
                await on_eval_thread(progress.keep, result, row, trial)
        return row.done + 1 < result.repeats


runner = Runner()
