"""The tenant admin and the operator's, through their pages."""
