"""The frame around the admin: the site, signing in, and the headers of every page."""
