"""What a session remembers and tells the model."""
