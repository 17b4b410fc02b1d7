"""Evals: playing a suite's cases on the agent loop, with tools that answer from recordings."""
