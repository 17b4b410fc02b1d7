"""The one lock on runs. Every transaction that changes a tenant's runs takes it first."""

from django.conf import settings

from sessions_app import bulk

_RUNS = 1


def lock_tenants(*tenant_ids: int) -> None:
    """Held until the transaction ends. SQLite's transactions exclude each other already."""
    if bulk.ON_POSTGRES:
        # A process that freezes while it holds the lock is cut off, so that the others go on.
        patience_ms = int(min(max(settings.RELAY_LEASE_SECONDS, 2), 5) * 1000)
        bulk.select(
            f"SELECT set_config('idle_in_transaction_session_timeout', '{patience_ms}', true), "
            # A plan that is cached while the tables are small must not go on scanning them.
            "set_config('enable_seqscan', 'off', true), "
            f"pg_advisory_xact_lock({_RUNS}, id) FROM unnest(%s::int[]) id",
            sorted(set(tenant_ids)),
        )
