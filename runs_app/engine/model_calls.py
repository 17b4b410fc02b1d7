"""Calling a model: reserving budget, streaming the answer, and charging for it.

`ask_with_retries` tries again while a provider fails, and turns to the fallback model.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from django.conf import settings

from runs_app.budgets import counts_of, open_call_for, payer_of, quota_exceeded, reservation_for
from runs_app.engine import files
from runs_app.engine.execution import TEXT_SECONDS, Cancelled, Execution, draining
from runs_app.journal import Fenced
from runs_app.providers.base import (
    AccountError,
    Answer,
    Model,
    ProviderError,
    Request,
    likely_tokens,
)
from runs_app.providers.common.truncation import refuse_if_truncated
from runs_app.registry.selection import fallback_for, model_named

FIRST_BACKOFF_SECONDS = 0.3
MAX_BACKOFF_SECONDS = 20
# The fallback starts after this many failures, or at once if the provider asks for a longer wait.
FAILURES_BEFORE_FALLBACK = 2
SECONDS_BEFORE_FALLBACK = 2
# An answer that breaks off is paid for, so these are limited by count as well as by time.
MAX_PAID_FAILURES = 4


@dataclass
class ModelCall:
    execution: Execution
    model: Model
    request: Request
    size: int  # The request's size in bytes.
    shows_text: bool = True
    has_files: bool = False

    async def ask(self) -> Answer:
        """Raises ProviderError, or RelayError if a budget is used up."""
        try:
            return await self._attempt()
        except ProviderError as error:
            await self.execution.store.record_failure(self.model, error, self.execution.run.id)
            raise

    async def _attempt(self) -> Answer:
        execution, answer, outcome = self.execution, Answer(), "interrupted"
        request = self.request
        if self.has_files:
            messages = await files.with_content(request.messages, self.model, execution.store)
            request = replace(request, messages=messages)
        request = replace(request, max_tokens=await self._reserve())
        execution.begin_text()
        execution.before_checkpoint = lambda: self._note_usage(answer)
        self._checkpoint_later(answer)
        started = time.monotonic()
        try:
            async with execution.interruptible():
                await self._stream(request, answer)
            refuse_if_truncated(request, self.size, answer)
            outcome = answer.stop or outcome
        except ProviderError:
            outcome = "failed"
            raise
        finally:
            execution.before_checkpoint = None
            self._timer.cancel()
            self._note_usage(answer)
            execution.journal.settle(outcome, round((time.monotonic() - started) * 1000))
            if outcome == "failed" and execution.text_length:
                execution.journal.emit({"type": "text_reset"})
            if outcome != "interrupted":
                execution.begin_text()
        return answer

    async def _stream(self, request: Request, answer: Answer) -> None:
        def count_unseen(piece: str) -> None:
            answer.unseen_length += len(piece)

        say = self.execution.say if self.shows_text else count_unseen
        try:
            # A task of its own, so that each token resumes a short chain of coroutines.
            await asyncio.create_task(self.model.provider.stream(request, answer, say))
        except asyncio.CancelledError:
            if not answer.has_prompt_count:  # the provider may bill a request that is given up
                answer.tokens_in = likely_tokens(self.size)
            raise

    async def _reserve(self) -> int:
        """Reserve budget for the call, and return how many tokens the model may write."""
        execution, run = self.execution, self.execution.run
        execution.stop_if_cancelled()
        reservation = reservation_for(execution.catalog, payer_of(run), self.model, self.size)
        is_covered = execution.journal.use_advance(reservation)
        run.open_call = open_call_for(reservation, self.model, self.size)
        if is_covered:
            execution.commit_soon()
            return min(reservation.max_tokens, self.request.max_tokens)
        result = await execution.commit(reservation)
        if result.reserved is not None:
            return min(reservation.tokens_within(result.reserved), self.request.max_tokens)
        if result.exhausted:
            raise quota_exceeded(result.exhausted)
        # A run that must wait for budget is back in the queue, unless it was asked to stop.
        raise Cancelled

    def _checkpoint_later(self, answer: Answer) -> None:
        """Thinking and tool input cause no commit, so a crash would lose the count of them."""
        stored = answer.unseen_length

        def checkpoint() -> None:
            if answer.unseen_length > stored:
                self._note_usage(answer)
                self.execution.commit_within(0)
            self._checkpoint_later(answer)

        self._timer = asyncio.get_running_loop().call_later(TEXT_SECONDS, checkpoint)

    def _note_usage(self, answer: Answer) -> None:
        if answer.stop is None:  # providers count the output only at the end
            seen = likely_tokens(self.execution.text_length + answer.unseen_length)
            answer = replace(answer, tokens_out=max(answer.tokens_out, seen))
        self.execution.run.open_call["counts"] = counts_of(self.model, answer)


@dataclass
class _Candidate:
    """A model that may still answer, and when to try it next."""

    fallback: str  # empty for the run's own model
    ready_at: float = 0
    failures: int = 0
    paid_failures: int = 0

    def schedule(self, error: ProviderError, deadline: float) -> bool:
        """Count the failure and set the time of the next try. Returns whether there is one."""
        now = time.monotonic()
        backoff = min(FIRST_BACKOFF_SECONDS * 2 ** min(self.failures, 10), MAX_BACKOFF_SECONDS)
        backoff = min(backoff * random.uniform(0.7, 1.3), deadline - now)
        self.ready_at = now + max(backoff, error.retry_after)
        self.failures += 1
        has_time = now + error.retry_after < deadline
        return error.passing and has_time and self.paid_failures < MAX_PAID_FAILURES


async def ask_with_retries(
    execution: Execution, ask: Callable[[Model], Awaitable[Answer]], *, is_awaited: bool
) -> Answer:
    """Ask the run's model and, if it fails, the fallback too, until one answers or time is up.

    A fallback that answers is kept for the rest of the run. Raises the last ProviderError.
    """
    run, deadline, may_fall_back = execution.run, 0.0, not execution.run.fallback
    retry_seconds = (
        settings.RELAY_RETRY_SECONDS if is_awaited else settings.RELAY_QUEUED_RETRY_SECONDS
    )
    candidates = [first := _Candidate(run.fallback)]
    candidate = first
    while True:
        run.fallback, usage = candidate.fallback, run.usage
        model = model_named(execution.catalog, run.answered_by)
        try:
            return await ask(model)
        except ProviderError as error:
            # A fallback that refuses the request is given up, but the first model may yet recover.
            if candidate is first and not (error.passing or isinstance(error, AccountError)):
                raise
            deadline = deadline or time.monotonic() + retry_seconds
            candidate.paid_failures += run.usage != usage
            if not candidate.schedule(error, deadline):
                candidates.remove(candidate)
            is_down = (
                not candidates
                or candidate.failures >= FAILURES_BEFORE_FALLBACK
                or error.retry_after > SECONDS_BEFORE_FALLBACK
            )
            if may_fall_back and is_down and (fallback := fallback_for(execution.catalog, model)):
                may_fall_back = False
                candidates.append(_Candidate(fallback.name))
            if not candidates:
                raise
        run.fallback = first.fallback  # A process that takes the run over starts with this model.
        candidate = min(candidates, key=lambda each: each.ready_at)
        await _wait(execution, candidate.ready_at - time.monotonic(), is_awaited)


async def _wait(execution: Execution, seconds: float, is_awaited: bool) -> None:
    """A run that no caller waits for does not hold up a shutdown: another process takes it over."""
    stopping = asyncio.Event() if is_awaited else draining
    async with execution.interruptible():
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), seconds)
    if stopping.is_set() and seconds > 0:
        await execution.commit()
        raise Fenced
