"""Who is talking: tenants, their members, apps and keys, sessions and transcripts."""
