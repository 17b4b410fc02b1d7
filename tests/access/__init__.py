"""Keys, scopes and the walls between tenants and apps."""
