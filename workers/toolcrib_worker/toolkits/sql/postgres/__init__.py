"""The `postgres` toolkit.

A call passes from `_tools` to `_database` (reads), `_writes` or `_catalog`. Those borrow a
`_connection` from the `_pool` and talk over its `_wire`; `_rows` and `_values` make the JSON.
A read must first pass the `_guard`.
"""

from toolcrib_worker.toolkits.sql.postgres._tools import postgres

__all__ = ["postgres"]
