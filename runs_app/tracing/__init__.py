"""OpenTelemetry traces of runs.

A run stores its place in a trace when it is admitted (`context.py`). Once it has ended, its spans
are built from what it stored (`spans.py`) and sent (`export.py`). The agent loop therefore holds no
open span that a pause or a crash could lose. Only `sdk.py` imports OpenTelemetry.
"""
