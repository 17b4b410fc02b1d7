"""Turning text into vectors, with a local model or at an OpenAI-compatible endpoint."""
