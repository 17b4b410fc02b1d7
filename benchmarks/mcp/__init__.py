"""The cost of an MCP call, on Relay and on two other MCP gateways."""
