"""Recorded runs in the store: each call's outcome, and the definitions of the tools it used."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from toolcrib._protocol.limits import MIB
from toolcrib._protocol.wire import decode_toolkit, encode_toolkit
from toolcrib.v1 import types_pb2
from toolcrib_server.catalog.view import RecordedTools
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import recorded_runs, recordings, replay_cursors
from toolcrib_server.store.text import storable

MAX_RUN_BYTES = 256 * MIB
MAX_USER_BYTES = 1024 * MIB

_TOOLS = "tools/"
"""Starts the key of a configuration's definitions. A call's key is a digest."""


class RunKey(NamedTuple):
    user_id: str
    run_id: str

    def rows_of(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return (table.c.user_id == self.user_id) & (table.c.run_id == storable(self.run_id))


class Recordings:
    def __init__(self, store: Store, keep_days: float) -> None:
        self._store = store
        self._keep_seconds = keep_days * 86_400

    async def add(self, run: RunKey, key: str, outcome: bytes, tools: RecordedTools) -> bool:
        """Returns whether it fitted. One that does not still takes its turn, as a miss."""
        tools_key = f"{_TOOLS}{tools.name}/{int(tools.operators)}"

        def insert(transaction: Transaction) -> bool:
            start = transaction.insert(recorded_runs).values(
                **run._asdict(), size=0, at=time.time()
            )
            transaction.execute(start.on_conflict_do_nothing())
            size = sa.select(recorded_runs.c.size).where(run.rows_of(recorded_runs))
            total = sa.select(sa.func.sum(recorded_runs.c.size)).where(
                recorded_runs.c.user_id == run.user_id
            )
            room = min(
                MAX_RUN_BYTES - transaction.execute(size).scalar_one(),
                MAX_USER_BYTES - transaction.execute(total).scalar_one(),
            )
            known = sa.select(recordings.c.id).where(
                run.rows_of(recordings), recordings.c.key == tools_key
            )
            rows = {key: outcome}
            if not transaction.execute(known).first():
                rows[tools_key] = encode_toolkit(tools.toolkit).SerializeToString()
            if not (fits := bool(outcome) and sum(map(len, rows.values())) <= room):
                rows = {key: b""} if room > 0 else {}
            added = 0
            for name, value in rows.items():
                sealed = self._store.sealer.seal(value, _place(run, name))
                transaction.execute(
                    recordings.insert().values(**run._asdict(), key=name, sealed=sealed)
                )
                added += len(sealed) + len(name)
            grown = recorded_runs.update().where(run.rows_of(recorded_runs))
            transaction.execute(grown.values(size=recorded_runs.c.size + added, at=time.time()))
            return fits

        return await self._store.write(insert, durable=False)

    async def exists(self, user_id: str, run_id: str) -> bool:
        run = RunKey(user_id, run_id)
        query = sa.select(recorded_runs.c.size).where(run.rows_of(recorded_runs))
        return await self._store.read(lambda connection: connection.scalar(query)) is not None

    async def tools(self, user_id: str, run_id: str) -> list[RecordedTools]:
        run = RunKey(user_id, run_id)
        query = sa.select(recordings).where(
            run.rows_of(recordings), recordings.c.key.startswith(_TOOLS)
        )

        def read(connection: sa.Connection) -> Iterator[RecordedTools]:
            for row in connection.execute(query):
                _, name, operators = row.key.split("/")
                opened = self._store.sealer.open(row.sealed, _place(run, row.key))
                toolkit = decode_toolkit(types_pb2.ToolkitDefinition.FromString(opened))
                yield RecordedTools(name, operators == "1", toolkit)

        return await self._store.read(lambda connection: list(read(connection)))

    async def take(self, run: RunKey, key: str, session_id: str) -> bytes:
        """The next outcome of this call that the session has not had yet, or nothing."""

        def advance(transaction: Transaction) -> bytes:
            cursor = transaction.insert(replay_cursors).values(
                session_id=session_id, key=key, taken=1
            )
            cursor = cursor.on_conflict_do_update(
                index_elements=["session_id", "key"], set_={"taken": replay_cursors.c.taken + 1}
            )
            taken = transaction.execute(cursor.returning(replay_cursors.c.taken)).scalar_one()
            query = sa.select(recordings.c.sealed).where(
                run.rows_of(recordings), recordings.c.key == key
            )
            sealed = transaction.execute(
                query.order_by(recordings.c.id).offset(taken - 1).limit(1)
            ).scalar()
            return self._store.sealer.open(sealed, _place(run, key)) if sealed else b""

        return await self._store.write(advance, durable=False)

    async def delete(self, run: RunKey) -> bool:
        return await self._store.delete(recorded_runs.delete().where(run.rows_of(recorded_runs)))

    async def purge(self) -> None:
        if self._keep_seconds:
            old = recorded_runs.delete().where(
                recorded_runs.c.at < time.time() - self._keep_seconds
            )
            await self._store.delete(old, durable=False)


def _place(run: RunKey, key: str) -> str:
    return f"recordings/{run.user_id}/{run.run_id}/{key}"
