"""The API's description. Only `views` loads with the server: the rest on first use."""
