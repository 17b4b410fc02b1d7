"""A tenant's whole configuration as one document: exporting it, and applying it."""
