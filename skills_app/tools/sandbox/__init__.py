"""Child processes for work on what a tenant controls, with a cap on their time and memory."""
