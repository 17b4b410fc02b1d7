"""The routes that configure a tenant."""
