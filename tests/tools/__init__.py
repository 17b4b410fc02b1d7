"""How tools are offered, called and confined."""
