"""`ctx.storage`: sealed values, by user, toolkit and the configuration's name."""

from typing import Any

import sqlalchemy as sa

from toolcrib import InvalidRequestError, LimitError
from toolcrib._protocol.limits import MIB, describe_size
from toolcrib_server.call.call import Call, Callback
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import storage, users
from toolcrib_server.store.text import check_key

MAX_KEY_BYTES = 512
MAX_VALUE_BYTES = MIB
MAX_KEYS = 20_000
MAX_BYTES = 256 * MIB
"""The last two are for all of one user's storage."""


def _space(call: Call) -> str:
    """With the toolkit, so that a name that is used again gives away nothing."""
    assert call.target is not None
    configuration = call.target.entry.configuration
    return f"{configuration.toolkit}/{configuration.name}"


class _Item:
    def __init__(self, call: Call, params: dict[str, Any]) -> None:
        key = check_key(params.get("key"), "A storage key", MAX_KEY_BYTES)
        self.user_id = call.caller.id
        self.columns = {"user_id": self.user_id, "space": _space(call), "key": key}
        self.row = sa.and_(*(storage.c[name] == value for name, value in self.columns.items()))
        self.place = "/".join(["storage", *self.columns.values()])


class Storage:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.methods: dict[str, Callback] = {
            "storage.get": self._get,
            "storage.set": self._set,
            "storage.delete": self._delete,
            "storage.keys": self._keys,
        }

    async def _get(self, call: Call, params: dict[str, Any]) -> str | None:
        item = _Item(call, params)
        query = sa.select(storage.c.sealed).where(item.row)
        sealed = await self._store.read(lambda connection: connection.scalar(query))
        return None if sealed is None else self._store.sealer.open(sealed, item.place).decode()

    async def _set(self, call: Call, params: dict[str, Any]) -> None:
        item = _Item(call, params)
        if not isinstance(text := params.get("value_json"), str):
            raise InvalidRequestError("storage.set needs value_json.")
        if len(value := text.encode()) > MAX_VALUE_BYTES:
            raise LimitError(f"A stored value may take {describe_size(MAX_VALUE_BYTES)}. Split it.")
        sealed = self._store.sealer.seal(value, item.place)
        await self._store.write(lambda transaction: _replace(transaction, item, sealed))

    async def _delete(self, call: Call, params: dict[str, Any]) -> bool:
        item = _Item(call, params)
        return await self._store.write(lambda transaction: _replace(transaction, item, None))

    async def _keys(self, call: Call, params: dict[str, Any]) -> list[str]:
        mine = (storage.c.user_id == call.caller.id) & (storage.c.space == _space(call))
        query = sa.select(storage.c.key).where(mine)
        prefix = str(params.get("prefix", ""))
        return await self._store.read(
            lambda connection: sorted(k for k in connection.scalars(query) if k.startswith(prefix))
        )


def _replace(transaction: Transaction, item: _Item, sealed: bytes | None) -> bool:
    """Set or delete, keeping the user's totals. Returns whether there was a value."""
    user = users.c.id == item.user_id
    totals = sa.select(users.c.stored_keys, users.c.stored_bytes).where(user)
    keys, size = transaction.execute(totals).one()
    removed = storage.delete().where(item.row).returning(sa.func.length(storage.c.sealed))
    if (old_size := transaction.execute(removed).scalar()) is not None:
        keys, size = keys - 1, size - old_size
    if sealed is not None:
        keys, size = keys + 1, size + len(sealed)
        if keys > MAX_KEYS or size > MAX_BYTES:
            raise LimitError(
                f"A user's storage holds {MAX_KEYS:,} keys and {describe_size(MAX_BYTES)}. "
                "Delete what is no longer needed."
            )
        transaction.execute(storage.insert(), item.columns | {"sealed": sealed})
    transaction.execute(users.update().where(user).values(stored_keys=keys, stored_bytes=size))
    return old_size is not None
