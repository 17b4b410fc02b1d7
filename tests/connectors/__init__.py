"""Connectors that discover their tools: MCP, OpenAPI and SQL."""
