"""The SQL toolkits."""
