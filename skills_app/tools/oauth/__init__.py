"""OAuth for connectors: finding the authorization server, connecting, and renewing tokens."""
