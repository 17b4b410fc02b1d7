"""The routes of evals: suites, the cases that are made from runs, and results."""
