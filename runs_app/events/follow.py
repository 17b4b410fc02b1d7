"""Following a run from any process.

A follower reads live events from the bus while their numbers are consecutive, and reads from the
database after a gap.
"""

import asyncio
import re
import time
from collections import deque
from collections.abc import Callable, Container, Iterable
from contextlib import ExitStack
from typing import Self

from runs_app.events import topics
from runs_app.events.types import AUDIT_ONLY, LAST, Entry, RunEvent, TextDelta
from sessions_app.database import DB_UNAVAILABLE, bulk, in_thread
from sessions_app.database.sizes import PAGE_BYTES
from sessions_app.errors import invalid
from sessions_app.lib import jsontext
from sessions_app.lib.bus import bus

QUIET_SECONDS = 14.5
MAX_INBOX = 5000
PAGE = 50

MAX_EARLY = 1000

# An event for a client, with the cursor from which the client can resume after it.
Frame = tuple[str, RunEvent]

_CURSOR = re.compile(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?")
_BYTES = "octet_length(data)" if bulk.ON_POSTGRES else "length(CAST(data AS BLOB))"
# The events after a number, up to a page's count and size. The first is read however large it is.
_PAGE = f"""
    SELECT run.finished_at IS NOT NULL, run.seq, event.seq, event.data
    FROM runs_app_run run LEFT JOIN runs_app_event event
    ON event.run_id = %s AND event.seq > %s AND event.seq <= (
        SELECT max(seq) FROM (
            SELECT seq, sum(size) OVER (ORDER BY seq) - size AS size_before FROM (
                SELECT seq, {_BYTES} AS size FROM runs_app_event
                WHERE run_id = %s AND seq > %s ORDER BY seq LIMIT {PAGE}
            ) sizes
        ) totals WHERE size_before < {PAGE_BYTES}
    )
    WHERE run.id = %s ORDER BY event.seq
"""


class Reader:
    """Merges stored and live events, so that a client sees each once and in order.

    A cursor is the number of the last event that is not text, and the length of the text since.
    """

    def __init__(self, cursor: str = "") -> None:
        if not (match := _CURSOR.fullmatch(cursor or "0")):
            raise invalid("Last-Event-ID", "This is not the id of one of the run's events.")
        self._attempt, self._offset = int(match[1]), int(match[2] or 0)
        self._early: deque[TextDelta] = deque(maxlen=MAX_EARLY)
        self._frames: list[Frame] = []
        self.seq = self._attempt
        self.ended = False

    @property
    def lacks_text(self) -> bool:
        """Whether live text has arrived with a gap between it and the text read so far."""
        return bool(self._early)

    def read_stored(self, entries: Iterable[Entry]) -> None:
        for seq, event in entries:
            if seq > self.seq:
                self._read(seq, event)
        self._read_early()

    def read_live(self, entries: Iterable[Entry]) -> bool:
        """Returns whether there was a gap, which the caller must fill from the database."""
        missed = False
        for seq, event in entries:
            if seq == 0 and event["type"] == "text_delta":
                self._early.append(event)
            elif seq == self.seq + 1:
                self._read(seq, event)
            missed |= seq > self.seq
            self._read_early()
        return missed

    def take(self) -> list[Frame]:
        frames, self._frames = self._frames, []
        return frames

    def _read(self, seq: int, event: RunEvent) -> None:
        self.seq = seq
        if event["type"] == "text_delta":
            self._read_text(event)
            return
        self._attempt, self._offset = seq, 0
        self.ended |= event["type"] in LAST
        if event["type"] not in AUDIT_ONLY:
            self._frames.append((str(seq), event))

    def _read_early(self) -> None:
        early = self._early
        while early and (early[0]["attempt"], early[0]["offset"]) <= (self._attempt, self._offset):
            self._read_text(early.popleft())

    def _read_text(self, piece: TextDelta) -> None:
        if piece["attempt"] == self._attempt and (
            new := piece["delta"][self._offset - piece["offset"] :]
        ):
            self._offset += len(new)
            cursor = f"{self._attempt}.{self._offset}"
            self._frames.append((cursor, {"type": "text_delta", "delta": new}))


class Throttle:
    """Batches callbacks, because waking the event loop for each costs more than its work."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._waiting: set[Callable[[], None]] | None = None  # None while no timer is set.

    def call(self, callback: Callable[[], None]) -> None:
        """Call it at once if nothing was called in the last interval, or else at the end of it."""
        if self._waiting is None:
            self._call_all({callback})
        else:
            self._waiting.add(callback)

    def _call_all(self, callbacks: set[Callable[[], None]]) -> None:
        self._waiting = None
        if callbacks:
            self._waiting = later = set[Callable[[], None]]()
            asyncio.get_running_loop().call_later(self._seconds, self._call_all, later)
        for callback in callbacks:
            callback()


_followers: set["Follower"] = set()
_text_throttle = Throttle(1 / 60)  # Text goes out as often as a screen is drawn.


class Follower:
    """Yields lists of frames until the run's last event. An empty list asks for a keep-alive."""

    def __init__(self, run_id: str, reader: Reader, *, behind: bool, live_text: bool) -> None:
        """Without `live_text`, text comes only as it is stored."""
        self.run_id, self._reader, self._behind = run_id, reader, behind
        self._live_text = live_text
        self._inbox: list[Entry] = []
        self._waiter: asyncio.Future[None] | None = None
        self._last_yield = time.monotonic()
        self._quiet = self._stopped = self._asked_for_text = False
        self._exit = ExitStack()

    def __enter__(self) -> Self:
        self._exit.enter_context(bus.listening(self.run_id, self._receive))
        _followers.add(self)
        if self._live_text:
            self._exit.enter_context(bus.listening(topics.text(self.run_id), self._receive))
            if self._behind:
                bus.publish(topics.CHECKPOINT, self.run_id)
        return self

    def __exit__(self, *_: object) -> None:
        _followers.discard(self)
        self._exit.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[Frame]:
        while not (self._stopped or self._reader.ended):
            if self._behind:
                await self._catch_up()
            elif self._inbox:
                self._read_inbox()
            elif not self._quiet:
                self._waiter = asyncio.get_running_loop().create_future()
                await self._waiter
                continue
            if (frames := self._reader.take()) or self._quiet:
                self._last_yield, self._quiet = time.monotonic(), False
                return frames
        raise StopAsyncIteration

    @property
    def has_ended(self) -> bool:
        return self._reader.ended

    def stop(self) -> None:
        self._stopped = True
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _receive(self, entries: list[Entry]) -> None:
        if len(self._inbox) > MAX_INBOX:
            # A slow reader costs no more memory than this. It catches up from the database.
            self._inbox, self._behind = [], True
        self._inbox += entries
        seq, event = entries[0]
        if seq == 0 and event.get("offset"):  # This is live text, and not an answer's first piece.
            _text_throttle.call(self._wake)
        else:
            self._wake()

    def _read_inbox(self) -> None:
        entries, self._inbox = self._inbox, []
        self._behind = self._reader.read_live(entries)
        if self._reader.lacks_text and not self._asked_for_text:
            bus.publish(topics.CHECKPOINT, self.run_id)
        self._asked_for_text = self._reader.lacks_text

    async def _catch_up(self) -> None:
        self._behind = False
        try:
            was_final, entries, has_more = await in_thread(
                _page_after, self.run_id, self._reader.seq
            )
        except DB_UNAVAILABLE:
            return  # `poll` will notice that this follower is still behind.
        self._reader.read_stored(entries)
        self._behind |= has_more
        self._reader.ended |= was_final and not has_more


def _page_after(run_id: str, seq: int) -> tuple[bool, list[Entry], bool]:
    """Whether the run has ended, its next events, and whether more events follow those."""
    rows = bulk.select(_PAGE, run_id, seq, run_id, seq, run_id)
    has_ended, last_seq, *_ = rows[0] if rows else (True, 0)
    entries = [(at, jsontext.decode(data)) for _, _, at, data in rows if at]
    return has_ended, entries, bool(entries) and entries[-1][0] < last_seq


async def poll() -> None:
    """Wake the followers that are due a keep-alive, and those that missed events on the bus."""
    now = time.monotonic()
    idle = [each for each in _followers if now - each._last_yield > 1.5]
    for follower in idle:
        if now - follower._last_yield > QUIET_SECONDS:
            follower._quiet = True
            follower._wake()
    if idle:
        sql = f"SELECT id, seq FROM runs_app_run WHERE finished_at IS NULL AND id {bulk.ANY}"
        seqs = dict(await in_thread(bulk.select, sql, [each.run_id for each in idle]))
        for follower in idle:
            if follower.run_id not in seqs or seqs[follower.run_id] > follower._reader.seq:
                follower._behind = True
                follower._wake()


def stop_following(*, but: Container[str]) -> None:
    for follower in _followers:
        if follower.run_id not in but:
            follower.stop()
