"""Backtests: what a proposed policy would have done to the calls that are stored."""
