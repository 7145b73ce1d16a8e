"""Toolkits whose tools come from their settings: `openapi`, `mcp` and `graphql`."""

from toolcrib_worker.toolkits.sources.graphql import toolkit as graphql_toolkit

__all__ = ["graphql_toolkit"]
