"""Documents, their ingestion, and search."""
