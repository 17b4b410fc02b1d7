"""The command line and the first run."""
