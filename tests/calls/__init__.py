"""Tool calls from agents that Relay does not host."""
