"""Entries in the store. All but the name and the sizes is sealed. Runs on store threads."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from toolcrib import InvalidRequestError, ResourceInfo, SessionExpiredError
from toolcrib._formats import json_text
from toolcrib._formats.suggest import quote
from toolcrib_server.catalog.configuration import OPERATOR
from toolcrib_server.library.entries import Draft, Entries, Entry, Kind, check_totals
from toolcrib_server.store.database import Transaction
from toolcrib_server.store.sealing import Sealer
from toolcrib_server.store.tables import library

TOPIC = "library"

_NAMES_IN_QUERY = 500


class Owner(NamedTuple):
    """Neither is set for the operator."""

    user_id: str | None = None
    session_id: str | None = None

    @property
    def scope_id(self) -> str:
        return self.session_id or self.user_id or OPERATOR


def key_of(kind: Kind, scope_id: str) -> str:
    return f"{kind}/{scope_id}"


def reserved(kind: str, name: str) -> InvalidRequestError:
    return InvalidRequestError(f"The {kind} {quote(name)} is the operator's. Choose another name.")


class Rows:
    """The rows of one kind in one scope."""

    def __init__(self, sealer: Sealer, key: str) -> None:
        self.key = key
        self._sealer = sealer
        self._kind, _, self._scope_id = key.partition("/")

    def entries(self, connection: sa.Connection, known: Entries) -> Entries:
        """Every entry. Only those that differ from `known` are fetched and opened."""
        query = sa.select(library.c.name, library.c.revision).where(self._in())
        found: Entries = {}
        changed = []
        for name, revision in connection.execute(query):
            if (entry := known.get(name)) and entry.revision == revision:
                found[name] = entry
            else:
                changed.append(name)
        for row in self._select(connection, changed, "revision", "about"):
            found[row.name] = self._open(row)
        return found

    def contents(self, connection: sa.Connection, names: list[str]) -> list[tuple[Entry, bytes]]:
        return [
            (self._open(row), self._sealer.open(row.content, self._place("content", row.name)))
            for row in self._select(connection, names, "revision", "about", "content")
        ]

    def put(
        self, transaction: Transaction, owner: Owner, drafts: Sequence[Draft], *, replace: bool
    ) -> None:
        user_id = owner.user_id
        latest = {draft.entry.info.name: draft for draft in drafts}
        for each in drafts:
            if not latest[each.entry.info.name].equals(each.entry, each.content):
                twice = quote(each.entry.info.name)
                raise InvalidRequestError(f"Two {self._kind}s are named {twice}. Rename one.")
        named = library.c.name.in_(latest)
        if user_id:
            taken = sa.select(library.c.name).where(self._in(OPERATOR), named).limit(1)
            if name := transaction.execute(taken).scalar():
                raise reserved(self._kind, name)
        if not replace:
            self._refuse_to_replace(transaction, latest)
        transaction.execute(library.delete().where(self._in(), named))
        rows = [owner._asdict() | self._row(each) for each in latest.values()]
        try:
            transaction.execute(library.insert(), rows)
        except sa.exc.IntegrityError:
            raise SessionExpiredError("The session has ended. Open a new one.") from None
        totals = sa.select(
            sa.func.count(), sa.func.sum(library.c.size), sa.func.sum(library.c.words)
        ).where(library.c.user_id == user_id)
        check_totals(*transaction.execute(totals).one())
        transaction.changed(TOPIC, self.key)

    def delete(self, transaction: Transaction, name: str) -> bool:
        gone = transaction.execute(library.delete().where(self._in(), library.c.name == name))
        transaction.changed(TOPIC, self.key)
        return gone.rowcount > 0

    def _refuse_to_replace(self, transaction: Transaction, drafts: dict[str, Draft]) -> None:
        taken = sa.select(library.c.name).where(self._in(), library.c.name.in_(drafts))
        # One at a time, so that no more is read than the request holds, and one entry.
        for name in transaction.execute(taken).scalars().all():
            if not drafts[name].equals(*self.contents(transaction.connection, [name])[0]):
                raise InvalidRequestError(
                    f"A different {self._kind} is named {quote(name)} already. To replace it, add "
                    "--replace (in code, replace=True). To keep both, give another name (--name)."
                )

    def _in(self, scope_id: str = "") -> sa.ColumnElement[bool]:
        scope = library.c.scope_id == (scope_id or self._scope_id)
        return scope & (library.c.kind == self._kind)

    def _select(
        self, connection: sa.Connection, names: list[str], *columns: str
    ) -> Iterator[sa.Row[Any]]:
        query = sa.select(library.c.name, *(library.c[each] for each in columns)).where(self._in())
        for at in range(0, len(names), _NAMES_IN_QUERY):
            some = names[at : at + _NAMES_IN_QUERY]
            yield from connection.execute(query.where(library.c.name.in_(some))).all()

    def _place(self, column: str, name: str) -> str:
        return f"library/{column}/{self.key}/{name}"

    def _row(self, draft: Draft) -> dict[str, Any]:
        name = draft.entry.info.name
        about = json_text.dumps(
            vars(draft.entry.info) | {"slots": list(draft.entry.slots)}
        ).encode()
        return {
            "scope_id": self._scope_id,
            "kind": self._kind,
            "name": name,
            "revision": draft.entry.revision,
            "size": draft.size,
            "words": draft.words,
            "about": self._sealer.seal(about, self._place("about", name)),
            "content": self._sealer.seal(draft.content, self._place("content", name)),
        }

    def _open(self, row: sa.Row[Any]) -> Entry:
        about = json_text.loads(
            self._sealer.open(row.about, self._place("about", row.name)).decode()
        )
        slots = tuple(about.pop("slots"))
        return Entry(ResourceInfo(**about), slots, row.revision)
