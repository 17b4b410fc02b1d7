"""The fault run: many runs with side effects and approvals, while everything under them fails."""
