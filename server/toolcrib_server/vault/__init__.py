"""Users' OAuth tokens and API keys: getting them, keeping them live, and handing them to tools."""
