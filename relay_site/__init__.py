"""Every door into Relay: settings, routes, the API, streams, pages and commands."""
