"""The approval gate."""
