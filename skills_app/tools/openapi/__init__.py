"""Reading an OpenAPI spec into operations, in the sandbox, and making their requests."""
