"""Measurements of Relay from the outside, on loopback: `compare`, `faults` and `scale`."""
