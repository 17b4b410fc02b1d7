"""The agent loop, and the worker that gives it runs. It knows no transport."""
