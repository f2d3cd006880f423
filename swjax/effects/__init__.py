"""How large a difference is: estimates with their uncertainty."""
