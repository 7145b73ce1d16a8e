"""The web console: the files in `static`, and the requests that their scripts make.

Those requests are private to the page, which ships with the gateway. Programs use gRPC or MCP.
"""
