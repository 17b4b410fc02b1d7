"""Counts of what runs do, taken from their events once those are committed."""

from collections.abc import Iterable

from prometheus_client import Counter, Histogram

from runs_app.events.types import Entry

RUNS = Counter("relay_runs", "Runs that ended", ["outcome"])
RECOVERIES = Counter("relay_recoveries", "Runs taken over from a process that died")
TOOL_CALLS = Counter("relay_tool_calls", "Tool calls that ended", ["outcome"])
MODEL_CALLS = Histogram(
    "relay_model_call_seconds", "Calls to models", ["outcome"], buckets=(0.5, 1, 2, 5, 10, 30, 120)
)


def count(entries: Iterable[Entry]) -> None:
    for _, event in entries:
        match event["type"]:
            case "done":
                RUNS.labels(event["finish_reason"]).inc()
            case "error":
                RUNS.labels(event["code"]).inc()
            case "tool_result":
                TOOL_CALLS.labels("error" if event.get("is_error") else "ok").inc()
            case "model_call" if event["outcome"] != "reported":
                MODEL_CALLS.labels(event["outcome"]).observe(event["ms"] / 1000)
            case "recovered":
                RECOVERIES.inc()
