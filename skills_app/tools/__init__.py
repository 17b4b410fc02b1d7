"""Tools: what they promise, how they are checked, and how each kind runs."""
