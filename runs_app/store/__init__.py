"""Every transaction on runs, each written once as a synchronous function."""
