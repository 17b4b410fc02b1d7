"""How well a search finds GitHub's operations, and what a greeting costs with many tools."""
