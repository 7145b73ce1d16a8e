"""Confining a process before it imports a plugin. See docs/control/security.md."""
