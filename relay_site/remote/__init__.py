"""The commands that work against a running server. They load neither Django nor its settings."""
