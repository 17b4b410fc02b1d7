"""Files in conversations: what users attach, and the images that tools return."""
