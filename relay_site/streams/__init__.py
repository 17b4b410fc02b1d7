"""Channels consumers for whatever has to wait, and one encoder per wire format."""
