"""The pages of evals: suites, their cases, and results."""
