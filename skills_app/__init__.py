"""What an agent can do and know: skills, tools, connectors and context."""
