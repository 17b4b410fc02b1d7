"""The `OTEL_*` variables that Relay reads itself. OpenTelemetry's SDK reads all the others."""

import os


def _option(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _otlp_option(name: str) -> str:
    return _option(f"EXPORTER_OTLP_TRACES_{name}") or _option(f"EXPORTER_OTLP_{name}")


EXPORTER = _option("TRACES_EXPORTER") or ("otlp" if _otlp_option("ENDPOINT") else "none")
PROTOCOL = _otlp_option("PROTOCOL") or "http/protobuf"
IS_ON = EXPORTER != "none" and _option("SDK_DISABLED") != "true"

_CAPTURE = _option("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
HAS_CONTENT = _CAPTURE in ("true", "span_only", "span_and_event")
