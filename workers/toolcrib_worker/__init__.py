"""The plugin SDK."""
