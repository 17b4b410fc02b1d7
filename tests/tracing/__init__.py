"""OpenTelemetry traces, as a collector receives them."""
