"""Sealing every stored value again with the newest key, so that older keys can be dropped."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import sqlalchemy as sa

from toolcrib._protocol.limits import MIB
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.sealing import Sealer, SealError
from toolcrib_server.store.tables import metadata

PLACES = {
    "approvals.sealed": "approvals/{id}",
    "configurations.sealed": "configurations/{scope_id}/{name}",
    "connection_links.sealed": "connection_links/{user_id}/{id}",
    "connections.sealed": "connections/{user_id}/{provider}",
    "journals.sealed": "journals/{id}",
    "journal_steps.sealed": "journals/{journal_id}/{key}",
    "library.about": "library/about/{kind}/{scope_id}/{name}",
    "library.content": "library/content/{kind}/{scope_id}/{name}",
    "approval_previews.sealed": "previews/{approval_id}",
    "questions.sealed": "questions/{id}",
    "recordings.sealed": "recordings/{user_id}/{run_id}/{key}",
    "states.sealed": "states/{user_id}/{key}",
    "storage.sealed": "storage/{user_id}/{space}/{key}",
    # Last: until it is done, a gateway that lacks the old key refuses to start.
    "facts.sealed": "{name}",
}
"""Every sealed column, with the place that its values are bound to, in terms of their row."""

_BATCH_ROWS = 500
_BATCH_BYTES = 16 * MIB


@dataclass
class Tally:
    """Values, by column."""

    resealed: Counter[str] = field(default_factory=Counter)
    unreadable: Counter[str] = field(default_factory=Counter)


async def reseal(store: Store) -> Tally:
    """Each batch is a transaction, so this can be cut short and run again."""
    tally = Tally()
    for name in PLACES:
        batch = partial(_batch, sealer=store.sealer, name=name, tally=tally)
        after = await store.write(partial(batch, after=()))
        while after:
            after = await store.write(partial(batch, after=after))
    return tally


def _batch(
    transaction: Transaction, sealer: Sealer, name: str, tally: Tally, after: tuple[Any, ...]
) -> tuple[Any, ...]:
    """Reseal some rows past a primary key. Returns the last one's, or nothing if none was left."""
    table_name, column_name = name.split(".")
    table = metadata.tables[table_name]
    column, key = table.c[column_name], list(table.primary_key)
    header = sa.func.substr(column, 1, len(sealer.header), type_=sa.LargeBinary)
    query = sa.select(*(each for each in table.c if not isinstance(each.type, sa.LargeBinary)))
    query = query.where(header != sealer.header, sa.func.length(column) > 0)
    if after:
        query = query.where(sa.tuple_(*key) > after)
    rows = transaction.execute(query.order_by(*key).limit(_BATCH_ROWS))

    last: tuple[Any, ...] = ()
    size = 0
    for row in rows.mappings().all():
        last, place = tuple(row[each] for each in key), PLACES[name].format_map(row)
        this = sa.and_(*(each == row[each] for each in key))
        sealed = transaction.execute(sa.select(column).where(this)).scalar_one()
        try:
            fresh = sealer.seal(sealer.open(sealed, place), place)
        except SealError:
            tally.unreadable[name] += 1
        else:
            transaction.execute(table.update().where(this).values({column: fresh}))
            tally.resealed[name] += 1
        if (size := size + len(sealed)) > _BATCH_BYTES:
            break
    return last
