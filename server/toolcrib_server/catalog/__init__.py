"""Configurations, the scopes that hold them, and what each caller sees of them."""
