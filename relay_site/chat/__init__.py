"""The `<relay-chat>` element: its source, the bundle that is served, and the demo's page."""
