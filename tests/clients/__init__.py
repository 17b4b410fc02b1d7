"""The clients that people already use, each against a running server."""
