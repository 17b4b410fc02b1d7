"""All use of OpenTelemetry's packages. This module is imported only if tracing is on."""

import logging
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import datetime

from django.core.exceptions import ImproperlyConfigured
from opentelemetry import trace as api
from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter
from opentelemetry.sdk.trace.id_generator import IdGenerator, RandomIdGenerator
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from runs_app.models.runs import TraceContext
from runs_app.tracing import config
from runs_app.tracing.span import Span

# The SDK would quote each malformed `tracestate` in the log, and any caller can send one.
logging.getLogger("opentelemetry.trace.span").setLevel(logging.ERROR)

_w3c = TraceContextTextMapPropagator()
_random_ids = RandomIdGenerator()
_sampler = TracerProvider(shutdown_on_exit=False).sampler  # as OTEL_TRACES_SAMPLER sets it


def new_context(carriers: Iterable[dict[str, str]], *, is_trusted: bool) -> TraceContext:
    parents = (_span_in(each) for each in carriers)
    parent = next((each for each in parents if each.get_span_context().is_valid), api.INVALID_SPAN)
    theirs, new_id = parent.get_span_context(), _random_ids.generate_trace_id()
    trace_id = theirs.trace_id or new_id
    if is_trusted:
        result = _sampler.should_sample(api.set_span_in_context(parent, Context()), trace_id, "run")
    else:  # Samplers decide by the parent's flag or by the trace's id, and a browser picks both.
        result = _sampler.should_sample(Context(), new_id, "run")
    is_random = theirs.trace_flags & api.TraceFlags.RANDOM_TRACE_ID
    state = result.trace_state or (theirs.trace_state if is_trusted else None)
    return TraceContext(
        trace_id=api.format_trace_id(trace_id),
        span_id=api.format_span_id(_random_ids.generate_span_id()),
        parent_id=api.format_span_id(theirs.span_id) if theirs.is_valid else "",
        flags=int(result.decision.is_sampled()) | is_random,
        state=state.to_header() if state else "",
    )


def as_current(headers: dict[str, str]) -> AbstractContextManager[object]:
    return api.use_span(_span_in(headers), record_exception=False, set_status_on_exception=False)


def _span_in(headers: dict[str, str]) -> api.Span:
    return api.get_current_span(_w3c.extract(headers, Context()))


class _ChosenIds(IdGenerator):
    """Hands the SDK the ids that Relay has already given to tools."""

    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class Sender:
    """Sends finished spans. Only one thread may call `send`.

    Its provider is not the global one, or libraries would add spans that quote content.
    """

    def __init__(self) -> None:
        self._ids = _ChosenIds()
        resource = Resource.create({"service.name": "relay"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(
            sampling.ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self._ids
        )
        self._provider.add_span_processor(
            BatchSpanProcessor(
                _exporter(),
                schedule_delay_millis=_unless_set("OTEL_BSP_SCHEDULE_DELAY", 500),
                max_queue_size=_unless_set("OTEL_BSP_MAX_QUEUE_SIZE", 8192),
                # By default, a collector refuses a gRPC request of over 4 MiB.
                max_export_batch_size=_unless_set(
                    "OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 32 if config.HAS_CONTENT else None
                ),
            )
        )
        self._tracer = self._provider.get_tracer("relay")

    def send(self, trace: TraceContext, spans: Iterable[Span]) -> None:
        self._ids.trace_id = trace_id = int(trace["trace_id"], 16)
        flags, state = api.TraceFlags(trace["flags"]), api.TraceState.from_header([trace["state"]])
        for span in spans:
            self._ids.span_id = int(span.id, 16)
            is_remote = span.id == trace["span_id"]
            parent = api.SpanContext(
                trace_id, int(span.parent_id or "0", 16), is_remote, flags, state
            )
            made = self._tracer.start_span(
                span.name,
                api.set_span_in_context(api.NonRecordingSpan(parent), Context()),
                api.SpanKind[span.kind],
                {name: value for name, value in span.attributes.items() if value is not None},
                start_time=_nanoseconds(span.start),
            )
            for name, at in span.events:
                made.add_event(name, timestamp=_nanoseconds(at))
            if span.error:
                made.set_attribute("error.type", span.error)
                made.set_status(api.StatusCode.ERROR)
            # Two processes, whose clocks differ, may have stored the start and the end.
            made.end(_nanoseconds(max(span.start, span.end)))

    def close(self) -> None:
        """Send what is left. This blocks for as long as the collector takes."""
        self._provider.shutdown()


def _exporter() -> SpanExporter:
    if config.EXPORTER == "console":
        return ConsoleSpanExporter()
    if config.EXPORTER != "otlp":
        raise ImproperlyConfigured("Set OTEL_TRACES_EXPORTER to otlp, console or none.")
    if config.PROTOCOL == "http/protobuf":
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as http

        return http.OTLPSpanExporter()
    if config.PROTOCOL == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc

        return grpc.OTLPSpanExporter()
    raise ImproperlyConfigured("Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or grpc.")


def _unless_set(variable: str, default: int | None) -> int | None:
    """None makes the SDK read the variable."""
    return None if os.environ.get(variable) else default


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 10**6) * 1000
