"""The `openapi` toolkit.

At set-up, `_parser` and `_document` read the document and `_operations` lists what is in it. For
each operation, `_tools` asks `_servers` and `_security` where it goes, and `_parameters` and
`_bodies` what it takes. Their schemas are a graph (`_schemas`) that `_input_schema` writes out.

In a call, `_requests` writes the arguments with `_routes`, `_styles` and `_encoding`, and
`_responses` turns the reply into a result.
"""
