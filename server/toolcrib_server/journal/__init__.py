"""Pausing a call for an inner call's approval, and going on with it later."""
