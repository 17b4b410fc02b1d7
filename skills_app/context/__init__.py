"""Context sources. Each module here that defines a `Source` adds one."""
