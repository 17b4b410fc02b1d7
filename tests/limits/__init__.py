"""Rate limits, budgets, usage and fairness."""
