"""The `mysql` toolkit, for MySQL 8 and MariaDB.

A call runs in a `_session`, which talks over a `_wire`; `_values` makes the JSON. The `_guard`
checks a caller's read, and whether a write can be undone and counted.
"""

from toolcrib_worker.toolkits.mysql._toolkit import mysql

__all__ = ["mysql"]
