"""MCP over Streamable HTTP.

The official SDK says what a request must look like in each revision, and checks its routing
headers. Its transport is not used: it reads numbers as floats, keeps the last of two equal keys,
and serialises every result again.
"""
