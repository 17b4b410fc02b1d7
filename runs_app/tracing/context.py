"""A run's place in a trace: taking it from the caller, and passing it on to tools and agents."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from runs_app.journal import Journal
from runs_app.models.runs import Run, TraceContext
from runs_app.tracing import config
from sessions_app.auth.callers import Caller

SAMPLED = 1  # The bit in a trace's flags.
MAX_HEADER = 512

# Anything that may hold a `traceparent` and a `tracestate`: headers, a frame or MCP's `_meta`.
Carrier = Mapping[str, Any]


def in_headers(headers: Iterable[tuple[bytes, bytes]]) -> Carrier:
    """The carrier in an ASGI request's headers. A repeated header is joined, as HTTP defines."""
    found: dict[str, str] = {}
    for name, value in headers if config.IS_ON else ():
        if name in (b"traceparent", b"tracestate"):
            key, text = name.decode(), value.decode("latin-1")
            found[key] = f"{found[key]},{text}" if key in found else text
    return found


def begin(caller: Caller, *carriers: Carrier) -> TraceContext | None:
    """A new run's context. It continues the first carrier that has a valid `traceparent`."""
    if not config.IS_ON:
        return None
    from runs_app.tracing import sdk

    return sdk.new_context(map(_w3c_fields, carriers), is_trusted=not caller.token_claims)


def _w3c_fields(carrier: Carrier) -> dict[str, str]:
    """Baggage is never read, so nothing that a caller puts there reaches a span or a tool."""
    fields = {name: carrier.get(name) for name in ("traceparent", "tracestate")}
    return {
        name: value
        for name, value in fields.items()
        if isinstance(value, str) and len(value) <= MAX_HEADER and value.isascii()
    }


def is_sampled(run: Run) -> bool:
    return bool(run.trace and run.trace["flags"] & SAMPLED)


def span_id(trace: TraceContext, key: str = "") -> str:
    """The id of the run's span, or of its part with this key. Every process gets the same."""
    if not key:
        return trace["span_id"]
    return hashlib.blake2b(f"{trace['span_id']} {key}".encode(), digest_size=8).hexdigest()


def headers_for(run: Run, call_id: str = "") -> dict[str, str]:
    """The headers that make other services' spans children of the run's span, or of a call's."""
    if not (config.IS_ON and (trace := run.trace)):
        return {}
    parent = f"00-{trace['trace_id']}-{span_id(trace, call_id)}-{trace['flags']:02x}"
    return {"traceparent": parent} | ({"tracestate": trace["state"]} if trace["state"] else {})


def as_current(headers: dict[str, str]) -> AbstractContextManager[object]:
    """Make the span that the headers name OpenTelemetry's current one, for a tool's own code."""
    if not headers:
        return nullcontext()
    from runs_app.tracing import sdk

    return sdk.as_current(headers)


@contextmanager
def recording_lookup(journal: Journal, id: str, tool: str, call_id: str) -> Iterator[None]:
    """Store when a lookup starts and ends, if the run is traced. Nothing else records that."""
    if not (config.IS_ON and is_sampled(journal.run)):
        yield
        return
    journal.emit({"type": "lookup_started", "id": id, "name": tool, "for_call": call_id})
    is_error = True
    try:
        yield
        is_error = False
    finally:
        if not journal.run.is_final:
            journal.emit({"type": "lookup_ended", "id": id, "is_error": is_error})
