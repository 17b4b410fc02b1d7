"""Knowledge: documents, the passages that they are cut into, and search over those."""
