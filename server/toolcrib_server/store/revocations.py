"""Keeping a restore from bringing back what was revoked after the backup.

Revoking deletes a row, so what the current store no longer has was revoked or has expired.
"""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from toolcrib_server.store import tables

_CREDENTIALS = (
    *(tables.keys, tables.host_tokens, tables.sign_ins),
    *(tables.connections, tables.connection_links, tables.approval_grants),
)
_DECISIONS = (
    (tables.users, ("role",)),
    (tables.approvals, ("status", "open", "decided_by", "reason")),
)
"""Columns that say what is allowed, and so keep their current values."""

_ADMIN_ID = sa.select(tables.users.c.id).where(tables.users.c.name == "admin")


@dataclass(frozen=True)
class CurrentAccess:
    """What a store allows now."""

    admin_id: str | None
    """Made at random by a store's first start, so it is equal in that store's backups alone."""
    credentials: dict[sa.Table, set[tuple[Any, ...]]]
    decisions: dict[sa.Table, dict[str, tuple[Any, ...]]]

    @classmethod
    def read(cls, connection: sa.Connection) -> "CurrentAccess":
        return cls(
            connection.scalar(_ADMIN_ID),
            {table: _primary_keys(connection, table) for table in _CREDENTIALS},
            {table: _by_id(connection, table, names) for table, names in _DECISIONS},
        )

    def apply(self, restored: sa.Connection) -> int | None:
        """Returns how many rows it removed or changed, or None for a backup of another store."""
        if self.admin_id is None or restored.scalar(_ADMIN_ID) != self.admin_id:
            return None
        count = 0
        for table, current in self.credentials.items():
            for key in _primary_keys(restored, table) - current:
                count += 1
                restored.execute(table.delete().where(sa.tuple_(*table.primary_key) == key))
        for table, names in _DECISIONS:
            for row_id, old in _by_id(restored, table, names).items():
                if (new := self.decisions[table].get(row_id, old)) != old:
                    count += 1
                    values = dict(zip(names, new, strict=True))
                    restored.execute(table.update().where(table.c.id == row_id), values)
        return count


def _primary_keys(connection: sa.Connection, table: sa.Table) -> set[tuple[Any, ...]]:
    return {tuple(row) for row in connection.execute(sa.select(*table.primary_key))}


def _by_id(
    connection: sa.Connection, table: sa.Table, names: tuple[str, ...]
) -> dict[str, tuple[Any, ...]]:
    rows = connection.execute(sa.select(table.c.id, *(table.c[name] for name in names)))
    return {row[0]: tuple(row[1:]) for row in rows}
