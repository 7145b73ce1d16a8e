"""Toolkits whose tools come from their settings: `openapi`, `mcp` and `graphql`."""

from toolcrib_worker.toolkits.sources._graphql._toolkit import graphql
from toolcrib_worker.toolkits.sources._mcp._toolkit import mcp
from toolcrib_worker.toolkits.sources._openapi._toolkit import openapi

__all__ = ["graphql", "mcp", "openapi"]
