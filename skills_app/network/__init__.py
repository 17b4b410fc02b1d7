"""The one guarded way out to the network, for every URL that a tenant supplies."""
