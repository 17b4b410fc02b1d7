"""An OTLP receiver on loopback, which decodes what it gets with OpenTelemetry's own messages."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp
from opentelemetry.proto.trace.v1 import trace_pb2

from .waiting import until


def value_of(any_value):
    kind = any_value.WhichOneof("value")
    value = getattr(any_value, kind)
    return [value_of(each) for each in value.values] if kind == "array_value" else value


class Span(dict):
    """Its items are its attributes."""

    def __init__(self, span, resource):
        super().__init__((each.key, value_of(each.value)) for each in span.attributes)
        self.resource = {each.key: value_of(each.value) for each in resource.attributes}
        self.name, self.trace_id, self.state = span.name, span.trace_id.hex(), span.trace_state
        self.id, self.parent = span.span_id.hex(), span.parent_span_id.hex()
        self.start, self.end = span.start_time_unix_nano / 1e9, span.end_time_unix_nano / 1e9
        self.kind = trace_pb2.Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_")
        self.is_error = span.status.code == trace_pb2.Status.STATUS_CODE_ERROR
        self.events, self.wire = [each.name for each in span.events], span.SerializeToString()

    @property
    def traceparent(self):
        return f"00-{self.trace_id}-{self.id}-01"


class Trace:
    """The spans of one run. They must be one tree, with no id twice."""

    def __init__(self, spans):
        self.spans = sorted(spans, key=lambda span: span.start)
        [self.root] = [span for span in spans if "relay.run.status" in span]
        by_id = {span.id: span for span in spans}
        assert len(by_id) == len(spans)
        for span in spans:
            assert span.trace_id == self.root.trace_id
            if span is not self.root:
                parent = by_id[span.parent]
                assert parent.start <= span.start <= span.end <= parent.end, span.name

    def all(self, name):
        return [span for span in self.spans if span.name.startswith(name)]

    def one(self, name):
        [span] = self.all(name)
        return span

    def __contains__(self, text):
        return any(text.encode() in span.wire for span in self.spans)


class Parent:
    """A caller's own span."""

    def __init__(self, flags="01"):
        self.trace_id, self.id = secrets.token_hex(16), secrets.token_hex(8)
        self.headers = {"traceparent": f"00-{self.trace_id}-{self.id}-{flags}"}

    def is_parent_of(self, span):
        return (span.trace_id, span.parent) == (self.trace_id, self.id)


class Collector:
    def __init__(self):
        self.spans, self.headers = [], {}
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                asked = self.path, self.headers["Content-Type"]
                if is_otlp := asked == ("/v1/traces", "application/x-protobuf"):
                    collector.take(otlp.ExportTraceServiceRequest.FromString(body), self.headers)
                self.send_response(200 if is_otlp else 400)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._http, self._grpc = ThreadingHTTPServer(("127.0.0.1", 0), Handler), None
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        self.settings = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._http.server_port}"
        }

    def over_grpc(self):
        """Listens for gRPC too, and returns the settings for that."""
        import grpc
        from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

        def export(request, context):
            self.take(request, dict(context.invocation_metadata()))
            return otlp.ExportTraceServiceResponse()

        self._grpc, servicer = grpc.server(ThreadPoolExecutor(1)), service.TraceServiceServicer()
        servicer.Export = export
        service.add_TraceServiceServicer_to_server(servicer, self._grpc)
        port = self._grpc.add_insecure_port("127.0.0.1:0")
        self._grpc.start()
        return {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"http://127.0.0.1:{port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        }

    def take(self, request, headers):
        self.headers = headers
        self.spans += [
            Span(span, group.resource)
            for group in request.resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]

    def of_run(self, run_id):
        return [span for span in self.spans if span["relay.run.id"] == run_id]

    def trace(self, run_id):
        until(lambda: any("relay.run.status" in each for each in self.of_run(run_id)), "a trace")
        return Trace(self.of_run(run_id))

    def close(self):
        self._http.shutdown()
        self._http.server_close()
        if self._grpc:
            self._grpc.stop(None)
