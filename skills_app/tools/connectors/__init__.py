"""Connector types. Each module here that defines a `ConnectorType` adds one."""
