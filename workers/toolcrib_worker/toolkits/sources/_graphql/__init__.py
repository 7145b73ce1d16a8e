"""The `graphql` toolkit.

`_sdl` or `_introspection` reads a `_schema`, and `_tools` makes a tool of each root field: its
input from `_arguments`, what it selects from `_defaults` or `_selection`. `_endpoint` sends calls.
"""
