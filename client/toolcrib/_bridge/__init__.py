"""`toolcrib mcp`: MCP on standard input and output, relayed to a gateway's `/mcp`.

It does without the MCP SDK, which takes a second to import and rewrites the numbers it relays.
"""
