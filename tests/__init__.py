"""The test suite: a running Relay, driven over its sockets."""
