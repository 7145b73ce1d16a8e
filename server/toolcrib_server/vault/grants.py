"""What a user's connection holds, and its row."""

import dataclasses
import re
import secrets
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson
import sqlalchemy as sa

from toolcrib_server.store.database import Transaction
from toolcrib_server.store.sealing import Sealer
from toolcrib_server.store.tables import connections

TOPIC = "connection"
MAX_TOKEN_CHARS = 16_384
_OF_OPENID = ("openid", "profile", "email", "offline_access")
"""Providers rename these, or do not report them."""


def _words(scope: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", scope.rstrip("/").rpartition("/")[2].lower()))


def is_token(text: object) -> bool:
    """Whether it could be sent in a header as it is."""
    return (
        isinstance(text, str)
        and 0 < len(text) <= MAX_TOKEN_CHARS
        and text.isascii()
        and text.isprintable()
    )


@dataclass(frozen=True, kw_only=True)
class Client:
    """The gateway at the authorization server of an MCP source.

    It is kept with the tokens, so that they go to no other server, whatever the source says later.
    """

    server_url: str
    """The source's."""
    resource: str
    issuer: str
    names_issuer: bool
    authorize_url: str
    token_url: str
    revoke_url: str
    id: str
    secret: str = field(repr=False)
    takes_basic: bool


@dataclass(frozen=True, kw_only=True)
class Grant:
    kind: str
    connected_at: float
    token: str = field(default="", repr=False)
    """Empty once the provider has said that the grant is over."""
    refresh_token: str = field(default="", repr=False)
    refresh_at: float | None = None
    expires_at: float | None = None
    asked: list[str] = field(default_factory=list)
    scopes: list[str] = field(default_factory=list)
    """As the provider names those that it granted."""
    client: Client | None = None

    def covers(self, scope: str) -> bool:
        """Providers shorten scopes and leave out those that others imply, so this goes by words."""
        wanted = _words(scope)
        if scope in _OF_OPENID or wanted == {"default"}:
            return scope in self.asked or scope in self.scopes
        for granted in map(_words, self.scopes):
            lesser = (
                {"read", "write"}
                if "admin" in granted
                else {"read"}
                if "write" in granted
                else set()
            )
            implied = granted - {"admin", "write"} if wanted & lesser else granted
            if implied and implied <= wanted:
                return True
        return False

    @property
    def live(self) -> bool:
        return bool(self.token) and (self.expires_at is None or time.time() < self.expires_at)

    @property
    def due(self) -> bool:
        return self.refresh_at is not None and time.time() >= self.refresh_at


class Key(NamedTuple):
    user_id: str
    provider: str

    def __str__(self) -> str:
        return f"{self.user_id}/{self.provider}"

    def rows_of(self, table: sa.Table) -> sa.ColumnElement[bool]:
        return (table.c.user_id == self.user_id) & (table.c.provider == self.provider)


class Stored(NamedTuple):
    grant: Grant
    revision: str
    lease_until: float


class Grants:
    def __init__(self, sealer: Sealer) -> None:
        self._sealer = sealer

    def get(self, connection: sa.Connection, key: Key) -> Stored | None:
        row = connection.execute(sa.select(connections).where(key.rows_of(connections))).first()
        return Stored(self.open(key, row.sealed), row.revision, row.lease_until) if row else None

    def all_of(self, connection: sa.Connection, user_id: str) -> dict[str, Grant]:
        rows = connection.execute(sa.select(connections).where(connections.c.user_id == user_id))
        return {row.provider: self.open(Key(user_id, row.provider), row.sealed) for row in rows}

    def put(self, transaction: Transaction, key: Key, grant: Grant) -> None:
        values = self._values(key, grant)
        insert = transaction.insert(connections).values(**key._asdict(), **values)
        transaction.execute(insert.on_conflict_do_update(index_elements=key._fields, set_=values))
        transaction.changed(TOPIC, str(key))

    def replace(self, transaction: Transaction, key: Key, revision: str, grant: Grant) -> bool:
        """Store it and end the lease, unless the row has changed or gone."""
        transaction.changed(TOPIC, str(key))
        update = _update(key, revision).values(self._values(key, grant))
        return transaction.execute(update).rowcount > 0

    def lease(self, transaction: Transaction, key: Key, revision: str, until: float) -> bool:
        update = _update(key, revision).where(connections.c.lease_until <= time.time())
        return transaction.execute(update.values(lease_until=until)).rowcount > 0

    def release(self, transaction: Transaction, key: Key, revision: str, until: float) -> None:
        update = _update(key, revision).where(connections.c.lease_until == until)
        transaction.execute(update.values(lease_until=0))
        transaction.changed(TOPIC, str(key))

    def remove(self, transaction: Transaction, key: Key) -> bytes | None:
        """Returns what was there, still sealed, so that a damaged row can be removed too."""
        transaction.changed(TOPIC, str(key))
        delete = connections.delete().where(key.rows_of(connections))
        sealed: bytes | None = transaction.execute(delete.returning(connections.c.sealed)).scalar()
        return sealed

    def open(self, key: Key, sealed: bytes) -> Grant:
        record = orjson.loads(self._sealer.open(sealed, f"connections/{key}"))
        client = record.pop("client", None)
        return Grant(**record, client=client and Client(**client))

    def _values(self, key: Key, grant: Grant) -> dict[str, object]:
        sealed = self._sealer.seal(orjson.dumps(dataclasses.asdict(grant)), f"connections/{key}")
        return {"revision": secrets.token_hex(8), "lease_until": 0, "sealed": sealed}


def _update(key: Key, revision: str) -> sa.Update:
    return connections.update().where(key.rows_of(connections), connections.c.revision == revision)
