"""The messages endpoint, as JSON and as a stream."""
