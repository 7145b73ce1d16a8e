"""The operations that the doors share, and the one way in to them."""
