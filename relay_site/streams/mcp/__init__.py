"""The wire format of a skill as an MCP server. `api/mcp.py` is its door."""
