"""Copying a whole store, as it is at one moment, into an empty one of either kind.

The copy keeps the format of its source, and sealed values stay sealed, so no key is needed.
"""

from collections.abc import Callable, Iterator
from typing import Any

import sqlalchemy as sa

from toolcrib._protocol.errors import StartupError
from toolcrib._protocol.limits import MIB
from toolcrib_server.store import migrations
from toolcrib_server.store.engines import Backend

_BATCH_ROWS = 2000
_BATCH_BYTES = 16 * MIB
_SEALED_ROWS = 16
"""How many rows are fetched at once from a table whose values may be megabytes."""


Step = Callable[[sa.Connection], object]


def copy_store(
    source: Backend, target: Backend, *, first: Step | None = None, last: Step | None = None
) -> int:
    """All or nothing. Returns the number of rows. Raises `StartupError` and `DBAPIError`.

    `first` and `last` run in the target's transaction.
    """
    with source.engine.connect() as old:
        source.snapshot(old)
        if (revision := migrations.known_revision(old)) is None:
            raise StartupError(f"{source.name} holds no store.")
        with target.engine.connect() as new:
            target.begin(new, durable=True)
            migrations.known_revision(new)
            if first:
                first(new)
            if sa.inspect(new).get_table_names():
                raise StartupError(
                    f"{target.name} is not empty, and was left untouched. Use a new database, "
                    "on which no gateway has started. To restore a backup over it, add --replace."
                )
            migrations.upgrade(new, revision)
            schema = sa.MetaData()
            schema.reflect(new, only=lambda name, _: name != migrations.VERSION_TABLE)
            rows = 0
            for table in schema.sorted_tables:
                rows += _copy_rows(table, old, new)
                serial = table.autoincrement_column
                if serial is not None and (highest := source.last_serial(old, serial)):
                    target.set_last_serial(new, serial, highest)
            if last:
                last(new)
            new.commit()
    return rows


def _copy_rows(table: sa.Table, old: sa.Connection, new: sa.Connection) -> int:
    # A row may refer to a later one of its own table, so such references are filled in last.
    inward = [key for key in table.foreign_keys if key.column.table is table]
    later = {key.parent.name for key in inward}
    count = 0
    for batch in _batches(old, [column for column in table.c if column.name not in later]):
        new.execute(table.insert(), batch)
        count += len(batch)
    for key in inward:
        links = sa.select(key.column.label("child"), key.parent.label("parent"))
        if found := old.execute(links.where(key.parent.is_not(None))).all():
            update = table.update().where(key.column == sa.bindparam("child"))
            update = update.values({key.parent: sa.bindparam("parent")})
            new.execute(update, [row._asdict() for row in found])
    return count


def _batches(old: sa.Connection, columns: list[sa.Column[Any]]) -> Iterator[list[dict[str, Any]]]:
    # The target's types would ask the source's driver for conversions that it does not have.
    typed = [sa.type_coerce(each, each.type.as_generic()).label(each.name) for each in columns]
    sealed = [each.name for each in typed if isinstance(each.type, sa.LargeBinary)]
    query = sa.select(*typed).execution_options(yield_per=_SEALED_ROWS if sealed else _BATCH_ROWS)
    batch: list[dict[str, Any]] = []
    size = 0
    with old.execute(query) as rows:
        for row in rows:
            batch.append(values := row._asdict())
            size += sum(len(values[name]) for name in sealed)
            if len(batch) == _BATCH_ROWS or size > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch
