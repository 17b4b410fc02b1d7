"""The demo tenant: a small ledger, the tools that work on it, and two skills."""
