"""What tests and benchmarks share: stand-in servers, processes and a client. No pytest here."""
