"""A Python tool that reports the trace in which it runs."""

import sys

from skills_app.tools.python import Call, tool


@tool(read_only=True)
def whereabouts(call: Call) -> dict:
    """Says which trace it is in, and whether OpenTelemetry's SDK is loaded."""
    found = {"headers": call.trace_headers, "has_sdk": "opentelemetry.sdk" in sys.modules}
    if call.trace_headers:
        from opentelemetry.trace import get_current_span

        found["current"] = f"{get_current_span().get_span_context().span_id:016x}"
    return found
