"""Recording calls, and serving them back."""
