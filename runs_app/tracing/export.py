"""Exporting the traces of runs that have ended, on a thread that no run ever waits for.

Only one commit can end a run, and only the process that made it exports the run.
"""

import atexit
import functools
import threading
from collections import defaultdict, deque

from django.db import connection, transaction

from runs_app.events.types import LAST
from runs_app.journal import WriteBatch
from runs_app.models import Event, Run, ToolCall
from runs_app.tracing import config
from runs_app.tracing.context import is_sampled
from runs_app.tracing.spans import EVENT_TYPES, RunSpans, StoredEvent
from sessions_app.database import DB_UNAVAILABLE
from sessions_app.lib.background import logging_failure

GATHER_SECONDS = 0.5
RUNS_AT_ONCE = 100
MAX_WAITING_RUNS = 100_000
# How long a process that is stopping waits to read its last runs, and then for the collector.
LAST_RUNS_SECONDS = 4
LAST_SPANS_SECONDS = 1

_UNUSED = ("payload", "history", "claims", "user_tokens", "open_call")
_CONTENT = ("prompt", "prompt_parts", "text", "output")

_ended: deque[str] = deque(maxlen=MAX_WAITING_RUNS)
_stopping = threading.Event()


def start() -> None:
    """Raises ImproperlyConfigured if the variables ask for an exporter that Relay lacks."""
    if config.IS_ON:
        _exporter()


def stop() -> None:
    if config.IS_ON and not _stopping.is_set():
        _stopping.set()
        _exporter().has_read_all.wait(LAST_RUNS_SECONDS)
        _exporter().join(LAST_SPANS_SECONDS)


def after_commit(batches: list[WriteBatch]) -> None:
    """Export the runs that these batches end, if the present transaction commits."""
    if config.IS_ON and (ids := [each.run["id"] for each in batches if _ends_run(each)]):
        start()  # A command, such as `erase_tenant`, can end runs too.
        transaction.on_commit(lambda: _ended.extend(ids))


def _ends_run(batch: WriteBatch) -> bool:
    return bool(batch.entries) and batch.entries[-1][1]["type"] in LAST


class _Exporter(threading.Thread):
    def __init__(self) -> None:
        from runs_app.tracing.sdk import Sender

        super().__init__(name="tracing", daemon=True)
        self._sender, self.has_read_all = Sender(), threading.Event()

    def run(self) -> None:
        is_last = False
        while not is_last:
            is_last = _stopping.wait(GATHER_SECONDS)
            with logging_failure("Exporting traces"):
                for _ in range(0, len(_ended), RUNS_AT_ONCE):
                    self._export_some()
        self.has_read_all.set()
        self._sender.close()

    def _export_some(self) -> None:
        ids = [_ended.popleft() for _ in range(min(len(_ended), RUNS_AT_ONCE))]
        try:
            loaded = _load(ids)
        except DB_UNAVAILABLE:
            _ended.extend(ids)
            connection.close()
            raise
        for each in loaded:
            with logging_failure("Exporting a trace", run_id=each.run.id):
                self._sender.send(each.run.trace, each.all())


@functools.cache
def _exporter() -> _Exporter:
    (thread := _Exporter()).start()
    atexit.register(stop)
    return thread


def _load(ids: list[str]) -> list[RunSpans]:
    found = Run.objects.filter(pk__in=ids, trace__isnull=False)
    found = found.defer(*_UNUSED, *(() if config.HAS_CONTENT else _CONTENT))
    runs = {run.id: run for run in found.prefetch_related("tenant") if is_sampled(run)}
    events, calls = defaultdict(list), defaultdict(list)
    rows = Event.objects.filter(run__in=runs, type__in=EVENT_TYPES).order_by("run_id", "seq")
    for run_id, data, at in rows.values_list("run_id", "data", "at"):
        events[run_id].append(StoredEvent(data, at))
    for call in (
        ToolCall.objects.filter(run__in=runs).select_related("approval").defer("evaluation")
    ):
        calls[call.run_id].append(call)
    return [RunSpans(run, events[id], calls[id]) for id, run in runs.items()]
