"""Letting a model search for tools, when their definitions are too many to send with each call."""
