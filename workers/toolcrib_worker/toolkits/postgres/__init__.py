"""The `postgres` toolkit.

A call passes to `_database`, which reads, or on to `_writes` or `_catalog`. Those talk over a
`_connection`'s `_wire`; `_rows` and `_values` make the JSON.
A caller's read must pass the `_guard`.
"""

from toolcrib_worker.toolkits.postgres._toolkit import postgres

__all__ = ["postgres"]
