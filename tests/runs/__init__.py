"""Queued runs, their event logs, and ending them early."""
