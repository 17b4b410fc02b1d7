"""Seeded property tests of parsers and state machines."""
