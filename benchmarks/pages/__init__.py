"""How fast the pages answer in a tenant with a long history."""
