"""The reviewers' pages, over HTTP."""
