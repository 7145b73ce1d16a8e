"""Keeping the contents of scopes in the store."""

import contextlib
from collections.abc import Mapping

import sqlalchemy as sa

from toolcrib import LimitError, SessionExpiredError, UnavailableError
from toolcrib_server.catalog.configuration import (
    Configuration,
    Pick,
    ToolChanges,
    decode,
    encode,
    new_revision,
)
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.offers import ToolSet
from toolcrib_server.store.cache import Cache
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import configurations, sessions
from toolcrib_server.tasks import Tasks

Contents = Mapping[str, Configuration | Pick]

TOPIC = "scope"

_INSERT = """
INSERT INTO configurations (scope_id, name, user_id, session_id, revision, sealed, home)
VALUES (?, ?, ?, ?, ?, ?, ?)
"""


def _place(scope_id: str, name: str) -> str:
    return f"configurations/{scope_id}/{name}"


def _row_of(configuration: Configuration) -> sa.ColumnElement[bool]:
    in_scope = configurations.c.scope_id == configuration.scope_id
    return in_scope & (configurations.c.name == configuration.name)


class Scopes:
    def __init__(self, store: Store, hosts: Hosts, tasks: Tasks, max_configurations: int) -> None:
        self.cache: Cache[Contents] = Cache(store, TOPIC, self._load)
        self._max_configurations = max_configurations
        self._store = store
        self._hosts = hosts
        self._tasks = tasks

    async def save(
        self, configuration: Configuration, *, in_place_of: Configuration | None = None
    ) -> None:
        """Store a configuration under its name. An edit names what it was made from."""
        scope_id = configuration.scope_id
        session_id = scope_id if configuration.scope == "session" else None

        def replace(transaction: Transaction) -> None:
            old = self._replace(
                transaction, configuration, scope_id, configuration.user_id, session_id
            )
            if in_place_of and (old or "") != in_place_of.revision:
                raise UnavailableError(f'"{configuration.name}" was changed meanwhile. Try again.')

        await self._store.write(replace, durable=session_id is None)

    async def save_pick(self, pick: Pick, session_id: str, user_id: str) -> None:
        await self._store.write(
            lambda transaction: self._replace(transaction, pick, session_id, user_id, session_id),
            durable=False,
        )

    async def remove(self, configuration: Configuration) -> None:
        def delete(transaction: Transaction) -> None:
            transaction.execute(configurations.delete().where(_row_of(configuration)))
            transaction.changed(TOPIC, configuration.scope_id)

        await self._store.write(delete)

    async def saved_names(self) -> list[str]:
        """The names that users have saved configurations under."""
        query = sa.select(configurations.c.name).where(configurations.c.session_id.is_(None))
        return await self._store.read(lambda connection: list(connection.scalars(query.distinct())))

    def _replace(
        self,
        transaction: Transaction,
        item: Configuration | Pick,
        scope_id: str,
        user_id: str,
        session_id: str | None,
    ) -> str | None:
        """Returns the revision of what had the name before."""
        session = sa.select(sessions.c.id).where(sessions.c.id == session_id)
        if session_id and not transaction.execute(session).first():
            raise SessionExpiredError("The session ended meanwhile. Open a new one.")
        in_scope = configurations.c.scope_id == scope_id
        removal = configurations.delete().where(in_scope, configurations.c.name == item.name)
        old: str | None = transaction.execute(removal.returning(configurations.c.revision)).scalar()
        count = transaction.execute(sa.select(sa.func.count()).where(in_scope)).scalar_one()
        if count >= self._max_configurations:
            raise LimitError(
                f"This scope already has {count} configurations "
                "(limits.configurations_per_scope). Remove one, or reuse a name."
            )
        self.insert(transaction, item, scope_id, user_id, session_id)
        transaction.changed(TOPIC, scope_id)
        return old

    def insert(
        self,
        transaction: Transaction,
        item: Configuration | Pick,
        scope_id: str,
        user_id: str,
        session_id: str | None,
    ) -> None:
        revision = item.revision if isinstance(item, Configuration) else new_revision()
        sealed = self._store.sealer.seal(encode(item), _place(scope_id, item.name))
        home = item.home if isinstance(item, Configuration) else None
        row = (scope_id, item.name, user_id or None, session_id, revision, sealed, home)
        transaction.plain(_INSERT, row)

    def learn(self, configuration: Configuration, tools: ToolSet) -> None:
        """Note the tools that a configuration's worker has, so that listing needs no worker."""
        if (offer := self._hosts.toolkits.get(configuration.toolkit)) is None:
            return
        if tools.completed_by:  # It only adds to what is known.
            known = configuration.tools(offer).by_name
            tools = ToolSet((known | tools.by_name | known).values())
        changes = ToolChanges.between(offer.tools, tools)
        if changes != configuration.changes:
            configuration.changes = changes
            if configuration.stored:
                self._tasks.start(self._store_tools(configuration))

    async def _store_tools(self, configuration: Configuration) -> None:
        def update(transaction: Transaction) -> None:
            place = _place(configuration.scope_id, configuration.name)
            sealed = self._store.sealer.seal(encode(configuration), place)
            same = _row_of(configuration) & (configurations.c.revision == configuration.revision)
            transaction.execute(configurations.update().where(same).values(sealed=sealed))
            transaction.changed(TOPIC, configuration.scope_id)

        with contextlib.suppress(UnavailableError):  # The next worker will report them again.
            await self._store.write(update, durable=False)

    def _load(self, connection: sa.Connection, scope_id: str) -> Contents:
        query = sa.select(configurations).where(configurations.c.scope_id == scope_id)
        contents = {}
        for row in connection.execute(query.order_by(configurations.c.name)):
            item = decode(row, self._store.sealer.open(row.sealed, _place(scope_id, row.name)))
            if isinstance(item, Configuration):
                item.on_learnt = self.learn
            contents[row.name] = item
        return contents
