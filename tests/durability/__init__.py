"""Crashes, restarts and several processes."""
