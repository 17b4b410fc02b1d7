"""What happened: runs, their events, tool calls, approvals and usage."""
