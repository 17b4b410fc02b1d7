"""Testing a connector's server, discovering which tools it offers, and storing them."""

from skills_app.configuration.discovery.checks import (
    SERVER,
    Outcome,
    find,
    import_spec,
    keep,
    note,
    refresh,
    refresh_due,
    refresh_or_test,
    test,
)

__all__ = [
    "SERVER",
    "Outcome",
    "find",
    "import_spec",
    "keep",
    "note",
    "refresh",
    "refresh_due",
    "refresh_or_test",
    "test",
]
