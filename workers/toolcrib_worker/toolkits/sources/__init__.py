"""Toolkits whose tools come from their settings: `openapi`, `mcp` and `graphql`."""

from toolcrib_worker.toolkits.sources.graphql import toolkit as graphql_toolkit
from toolcrib_worker.toolkits.sources.mcp import toolkit as mcp_toolkit
from toolcrib_worker.toolkits.sources.openapi import toolkit as openapi_toolkit

__all__ = ["graphql_toolkit", "mcp_toolkit", "openapi_toolkit"]
