"""Ranked search, for tools and resources."""
