"""Whether a caller may make a call."""
