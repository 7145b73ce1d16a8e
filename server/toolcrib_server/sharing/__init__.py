"""Sharing the gateway's time and memory between its users."""
