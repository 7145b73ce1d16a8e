"""Confining a process before it imports a plugin. docs/security.md says what that promises."""
