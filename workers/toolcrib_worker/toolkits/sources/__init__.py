"""Toolkits whose tools come from their settings: `openapi`, `mcp` and `graphql`."""
