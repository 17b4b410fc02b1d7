"""How fast and how well documents are searched."""
