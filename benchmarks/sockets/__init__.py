"""Benchmarks of the WebSocket relay."""
