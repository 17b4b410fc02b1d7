"""The routes on which a tenant configures itself, one file for each kind of row."""
