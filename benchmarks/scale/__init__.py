"""Relay alone, at sizes and over times that the comparison does not reach."""
