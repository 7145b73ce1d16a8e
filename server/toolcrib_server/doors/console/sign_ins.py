"""Signing a browser in.

The browser holds two halves. Its HttpOnly cookie is the user's key, sealed to a token that the page
keeps and sends in a header. Neither is enough alone, since a browser also sends a cookie to the
other ports of its host. The store has only the token's hash, so that signing out ends both.
"""

import secrets
import time
from typing import NamedTuple

import sqlalchemy as sa

from toolcrib import AuthenticationError, InvalidRequestError
from toolcrib_server.access.identities import Identities
from toolcrib_server.access.keys import hash_key
from toolcrib_server.doors.tokens import seal, unseal
from toolcrib_server.identity.caller import Caller
from toolcrib_server.store.cache import Cache
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import sign_ins

SIGN_IN_SECONDS = 12 * 3600
_LINK_SECONDS = 3600
_MAX_A_USER = 100
_MAX_KEY_BYTES = 2900
"""Sealed, that is nearly the 4,096 bytes that a browser keeps of a cookie."""

_TOPIC = "sign_in"


class Halves(NamedTuple):
    cookie: str
    token: str


class SignIns:
    def __init__(self, store: Store, identities: Identities, admin_key: str) -> None:
        self._store = store
        self._identities = identities
        self._admin_key = admin_key
        self._expiries = Cache(store, _TOPIC, _load_expiry)

    async def new_link_code(self) -> str:
        """It signs one browser in as `admin`."""
        code = secrets.token_urlsafe(24)
        await self._add(await self._holder(self._admin_key), self._link_hash(code), _LINK_SECONDS)
        return code

    async def with_link(self, code: str) -> tuple[Caller, Halves]:
        link_hash = self._link_hash(code)
        # Looked up first, so that a stranger's guesses never take a turn at writing.
        if not (await self._is_current(link_hash) and await self._remove(link_hash)):
            raise AuthenticationError("This link was used already, or has expired. Use a key.")
        return await self.with_key(self._admin_key)

    async def with_key(self, key: str) -> tuple[Caller, Halves]:
        caller = await self._holder(key)
        if len(key.encode()) > _MAX_KEY_BYTES:
            raise InvalidRequestError(
                f"The console takes a key or token of up to {_MAX_KEY_BYTES:,} bytes. "
                "Ask the gateway's admin for a key."
            )
        token = secrets.token_urlsafe(32)
        await self._add(caller, _token_hash(token), SIGN_IN_SECONDS)
        return caller, Halves(seal(self._store.sealer, [key], f"console/{token}"), token)

    async def authenticate(self, halves: Halves, *, again: bool = False) -> Caller:
        """By the key that was signed in with, so that revoking it signs the browser out."""
        held = unseal(self._store.sealer, halves.cookie, f"console/{halves.token}")
        if held is None or not await self._is_current(_token_hash(halves.token)):
            raise AuthenticationError("You are signed out. Sign in again.")
        return await self._holder(held[0], again=again)

    async def end(self, halves: Halves) -> None:
        await self._remove(_token_hash(halves.token))

    async def _holder(self, key: str, *, again: bool = False) -> Caller:
        return await self._identities.authenticate(f"Bearer {key}", again=again)

    def _link_hash(self, code: str) -> str:
        """Replacing the admin's key also ends the links that were printed under it."""
        return hash_key(f"link {self._admin_key} {code}")

    async def _is_current(self, row_hash: str) -> bool:
        return (await self._expiries.get(row_hash) or 0) > time.time()

    async def _add(self, caller: Caller, row_hash: str, seconds: float) -> None:
        now = time.time()
        theirs = sa.select(sign_ins.c.hash).where(sign_ins.c.user_id == caller.id)
        surplus = theirs.order_by(sign_ins.c.expires_at.desc()).offset(_MAX_A_USER - 1)

        def insert(transaction: Transaction) -> None:
            _delete(transaction, (sign_ins.c.expires_at < now) | sign_ins.c.hash.in_(surplus))
            row = {"hash": row_hash, "user_id": caller.id, "expires_at": now + seconds}
            transaction.execute(sign_ins.insert().values(row))

        await self._store.write(insert)

    async def _remove(self, row_hash: str) -> bool:
        this = sign_ins.c.hash == row_hash
        return await self._store.write(lambda transaction: _delete(transaction, this))


def _token_hash(token: str) -> str:
    return hash_key(f"token {token}")


def _load_expiry(connection: sa.Connection, row_hash: str) -> float | None:
    query = sa.select(sign_ins.c.expires_at).where(sign_ins.c.hash == row_hash)
    expires_at: float | None = connection.scalar(query)
    return expires_at


def _delete(transaction: Transaction, which: sa.ColumnElement[bool]) -> bool:
    gone = transaction.execute(sign_ins.delete().where(which).returning(sign_ins.c.hash)).all()
    for (row_hash,) in gone:
        transaction.changed(_TOPIC, row_hash)
    return bool(gone)
