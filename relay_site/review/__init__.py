"""The reviewers' pages: the inbox, a call with its decision, and past decisions."""
