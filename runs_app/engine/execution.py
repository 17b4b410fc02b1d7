"""A run while this process works on it: its commits, its live text and its cancellation."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Protocol

from runs_app.budgets import Reservation
from runs_app.engine.windows import Window
from runs_app.events import topics
from runs_app.journal import CommitResult, Journal, TranscriptVersion, WriteBatch
from runs_app.limits import LimitResult
from runs_app.models import Approval, Run, ToolCall
from runs_app.policy.verdicts import PolicyStore, Refuse, Wait
from runs_app.providers.base import Model, ProviderError
from sessions_app.lib.background import spawn
from sessions_app.lib.bus import bus
from sessions_app.parts import Part
from skills_app.catalog import Catalog
from skills_app.plans import Plan

# How long an event, or text, may wait to be stored by the run's next commit before a timer commits.
EVENT_SECONDS = 0.03
TEXT_SECONDS = 2

draining = asyncio.Event()  # It is set once this process takes no more runs.


class Cancelled(Exception):
    """The run was asked to stop, or this process no longer has it."""


class Store(PolicyStore, Protocol):
    """All that the agent loop reads and writes. The worker passes in the database."""

    async def commit(self, batch: WriteBatch) -> CommitResult:
        """Write the batch whole. Raises Fenced if the run now belongs to someone else."""

    async def load_catalog(self, tenant_id: int, revision: int | None = None) -> Catalog:
        """The tenant's configuration, at least as new as `revision`. With none, the newest."""

    async def load_window(self, session_id: str, *, last_only: bool) -> Window:
        """The messages that the model still sees, or only the last of them."""

    async def load_file(self, file_id: str, form: str) -> list[tuple[str, str]]:
        """The media type, and the text or base64, of each piece of this form of the file."""

    async def keep_image(self, execution: "Execution", name: str, data: bytes) -> Part:
        """Store an image that one of the run's tools returned. Raises RelayError."""

    async def load_calls(self, ids: list[str]) -> list[ToolCall]:
        """The calls, with their approvals and the answers to those."""

    async def revise_wait(self, approval: Approval, verdict: Wait | Refuse) -> Approval:
        """Apply a new verdict to a stored approval, and return that as it then is."""

    async def record_failure(self, model: Model, error: ProviderError, run_id: str) -> None: ...


class Execution:
    """A timer may commit at any `await`, so the journal must be consistent at each of them."""

    catalog: Catalog
    plan: Plan  # The run of a connected agent that has no skills has no plan.

    def __init__(
        self, run: Run, store: Store, transcript_version: TranscriptVersion | None = None
    ) -> None:
        self.run, self.store = run, store
        self.journal = Journal(run, self._before_event)
        # This is known only if the run was admitted a moment ago.
        self.transcript_version = transcript_version
        self.journal.has_advance = transcript_version is not None and run.reserved is not None
        self._text_topic = topics.text(run.id)
        self.stored_token = run.fencing_token
        self.before_checkpoint: Callable[[], None] | None = None
        self.limit_results: dict[str, LimitResult] = {}  # by call, from any commit
        self._committing = asyncio.Lock()
        self._failure: Exception | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._due = math.inf
        self._scopes: set[asyncio.Timeout] = set()
        self.begin_text()

    # Commits

    def _before_event(self) -> None:
        self._checkpoint_text()
        self.commit_within(EVENT_SECONDS)

    async def commit(self, reservation: Reservation | None = None) -> CommitResult:
        """Store the journal, then publish its events. After one failure, every commit fails."""
        async with self._committing:
            if self._failure:
                raise self._failure
            self._checkpoint_text()
            self._stop_timer()
            batch = self.journal.take_batch(reservation)
            try:
                result = await self.store.commit(batch)
            except Exception as error:
                self._failure = error
                self.cancel()
                raise
            self.stored_token = result.fencing_token
            self.limit_results |= result.limits or {}
            if batch.run["status"] != "running":
                self.release()  # Another write could undo a decision that has just queued the run.
            if reservation:
                self.run.reserved = result.reserved
            if batch.entries:
                bus.publish(self.run.id, batch.entries)
        if result.cancel_requested:
            self.cancel()
        if result.revision > self.catalog.tenant.revision and batch.run["status"] == "running":
            self.catalog = await self.store.load_catalog(self.run.tenant_id, result.revision)
        return result

    def commit_within(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if (due := loop.time() + seconds) < self._due:
            self._stop_timer()
            self._due, self._timer = due, loop.call_at(due, self._commit_unasked)

    def commit_soon(self) -> None:
        """Commit without waiting for it, and at once if a reader here is waiting for text."""
        self.commit_within(0 if bus.has_listeners(self._text_topic) else EVENT_SECONDS)

    def release(self) -> None:
        self._stop_timer()
        self._failure = self._failure or Cancelled()
        self.journal.before_event = None  # Without this cycle, the run's memory is freed at once.

    def _commit_unasked(self) -> None:
        async def commit() -> None:
            with suppress(Exception):  # The loop's next commit raises the error again.
                await self.commit()

        spawn(commit())

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._due, self._timer = math.inf, None

    # Text

    def begin_text(self) -> None:
        """Start the text that follows the last event. Readers hold it back until they have that."""
        self._attempt = self.run.seq
        self._pieces: list[str] = []
        self._stored_pieces = self._stored_length = self.text_length = 0

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def say(self, delta: str) -> None:
        """Send text to readers at once. It is stored later, many pieces to a row."""
        piece = {
            "type": "text_delta",
            "delta": delta,
            "attempt": self._attempt,
            "offset": self.text_length,
        }
        self._pieces.append(delta)
        self.text_length += len(delta)
        bus.publish(self._text_topic, [(0, piece)])
        if self._timer is None:
            self.commit_within(TEXT_SECONDS)

    def store_text_now(self) -> None:
        if self._stored_length < self.text_length:
            self.commit_within(0)

    def _checkpoint_text(self) -> None:
        if self._stored_length < self.text_length:
            delta, offset = "".join(self._pieces[self._stored_pieces :]), self._stored_length
            self._stored_pieces, self._stored_length = len(self._pieces), self.text_length
            self.journal.emit(
                {"type": "text_delta", "delta": delta, "attempt": self._attempt, "offset": offset}
            )
            if self.before_checkpoint:
                self.before_checkpoint()

    # Cancellation

    def cancel(self) -> None:
        self.run.cancel_requested = True
        while self._scopes:
            self._scopes.pop().reschedule(0)

    def stop_if_cancelled(self) -> None:
        if self.run.cancel_requested:
            raise Cancelled

    @asynccontextmanager
    async def interruptible(self) -> AsyncIterator[None]:
        """Cancelling the run interrupts this block and raises Cancelled. Never commit inside it."""
        self.stop_if_cancelled()
        scope = asyncio.timeout(None)
        try:
            async with scope:
                self._scopes.add(scope)
                try:
                    yield
                finally:
                    self._scopes.discard(scope)
        except TimeoutError:
            if scope.expired():
                raise Cancelled from None
            raise
