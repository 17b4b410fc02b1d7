"""Read-only queries on a tenant's PostgreSQL. All but `address` runs in the sandbox."""
