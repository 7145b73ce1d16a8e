"""The `mcp` toolkit: another MCP server's tools.

A call passes from `_definitions` to `_calls`, on a `_session` that `_server` keeps alive over
`_stdio` or `_http`. What the server says meanwhile goes by `_inbox` to the call's `_caller`, and
its answer to `_results`.

The official SDK's client is not used. It reads numbers as floats, hides which request a question
came with and whether a failed request was ever sent, and takes longer to import than a worker does
to start.
"""
