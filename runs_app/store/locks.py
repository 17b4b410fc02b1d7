"""The one lock on runs. Every transaction that changes a tenant's runs takes it first."""

from django.conf import settings

from sessions_app import bulk

_RUNS = 1
_UNTIL_COMMIT = {
    # A process that freezes while it holds the lock is cut off, so that the others go on.
    "idle_in_transaction_session_timeout": f"{min(max(settings.RELAY_LEASE_SECONDS, 2), 5):.0f}s",
    # These transactions fetch a few rows by key. They are planned once, and a plan that was made
    # while a table was small must not go on scanning it.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
}
_LOCK = f"""
    SELECT {", ".join(f"set_config('{name}', '{to}', true)" for name, to in _UNTIL_COMMIT.items())},
        (SELECT count(pg_advisory_xact_lock({_RUNS}, id)) FROM unnest(%s::int[]) id)
"""


def lock_tenants(*tenant_ids: int) -> None:
    """Held until the transaction ends. SQLite's transactions exclude each other already."""
    if bulk.ON_POSTGRES:
        bulk.execute(_LOCK, sorted(set(tenant_ids)))
