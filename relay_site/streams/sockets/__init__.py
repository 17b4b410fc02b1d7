"""The WebSocket relay: one consumer for apps, and one for connected agents."""
