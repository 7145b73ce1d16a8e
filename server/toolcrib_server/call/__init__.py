"""A call and its arguments, as values."""
