"""Daphne's `runserver`. Listing Daphne as an app would load Twisted for every other command too."""

from daphne.management.commands.runserver import Command

__all__ = ["Command"]
