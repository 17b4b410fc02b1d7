"""What an operator needs around the server: logs, metrics, probes and backups."""
