#!/usr/bin/env python3
"""Relay's command line in a checkout. Installed, it is called `relay`."""

from relay_site.cli import main

if __name__ == "__main__":
    main()
