"""Users and their keys. Only a key's hash is stored."""

import hashlib
import re
import secrets
import time

import sqlalchemy as sa

from toolcrib import AuthenticationError, InvalidRequestError, PermissionDeniedError
from toolcrib._errors import StartupError
from toolcrib._suggest import did_you_mean, quote
from toolcrib_server.access.caller import BUILT_IN_ROLES, Caller
from toolcrib_server.store.cache import Cache
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import keys, users

ADMIN_KEY_VARIABLE = "TOOLCRIB_ADMIN_KEY"

_ADMIN = "admin"
_FIRST_KEY_ID = "startup"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@+-]{0,127}")
CHOSEN_KEY = re.compile(r"[!-~]{16,512}")


def new_key() -> str:
    return "tc_" + secrets.token_urlsafe(32)


def require_admin(caller: Caller, doing: str) -> None:
    if not caller.role.admin:
        raise PermissionDeniedError(
            f'Only an admin may {doing}, and your role is "{caller.role.name}".'
        )


def check_name(kind: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InvalidRequestError(
            f"A {kind} cannot be called {quote(name)}. Use up to 128 letters, digits and "
            '". _ @ + -", starting with a letter or digit.'
        )


def hash_key(key: str) -> str:
    # A key is random and long, so a slow hash would add nothing but time.
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


class Users:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_hash = Cache(store, "key", self._load)

    async def authenticate(self, authorization: str) -> Caller:
        """The caller that an `authorization` header stands for."""
        scheme, _, key = authorization.strip().partition(" ")
        if scheme.lower() != "bearer" or not key:
            raise AuthenticationError("No key was sent. Send `authorization: Bearer KEY`.")
        if caller := await self._by_hash.get(hash_key(key.strip())):
            return caller
        raise AuthenticationError("The key is not valid here. Ask the gateway's admin for one.")

    async def set_admin_key(self, key: str) -> None:
        """Make the user `admin` if need be, with this key in place of the last start's."""
        if not CHOSEN_KEY.fullmatch(key):
            raise StartupError(
                f"{ADMIN_KEY_VARIABLE} (or admin.key) must be 16 to 512 ASCII characters with no "
                "spaces. Make one with: openssl rand -hex 32"
            )

        def replace(transaction: Transaction) -> None:
            old = transaction.execute(sa.select(keys.c.hash).where(keys.c.id == _FIRST_KEY_ID))
            if (old_hash := old.scalar()) == hash_key(key):
                return
            transaction.execute(keys.delete().where(keys.c.id == _FIRST_KEY_ID))
            transaction.changed("key", old_hash or "")
            user_id = _id_of(transaction, _ADMIN) or _insert_user(transaction, _ADMIN, _ADMIN)
            _insert_key(transaction, _FIRST_KEY_ID, user_id, key)

        await self._store.write(replace)

    async def add(self, caller: Caller, name: str, role: str) -> str:
        """Make a user, and return their first key."""
        require_admin(caller, "add users")
        check_name("user", name)
        if role not in BUILT_IN_ROLES:
            hint = did_you_mean(role, BUILT_IN_ROLES) or f" Roles: {', '.join(BUILT_IN_ROLES)}."
            raise InvalidRequestError(f"No role {quote(role)}.{hint}")
        key = new_key()

        def insert(transaction: Transaction) -> None:
            if _id_of(transaction, name):
                raise InvalidRequestError(f"The user {quote(name)} exists. Choose another name.")
            user_id = _insert_user(transaction, name, role)
            _insert_key(transaction, secrets.token_hex(6), user_id, key)

        await self._store.write(insert)
        return key

    def _load(self, connection: sa.Connection, key_hash: str) -> Caller | None:
        query = sa.select(users).join(keys).where(keys.c.hash == key_hash)
        row = connection.execute(query).first()
        return Caller(row.id, row.name, BUILT_IN_ROLES[row.role]) if row else None


def _id_of(transaction: Transaction, name: str) -> str | None:
    found: str | None
    found = transaction.execute(sa.select(users.c.id).where(users.c.name == name)).scalar()
    return found


def _insert_user(transaction: Transaction, name: str, role: str) -> str:
    user_id = "u_" + secrets.token_hex(12)
    row = {"id": user_id, "name": name, "role": role, "created_at": time.time()}
    transaction.execute(users.insert(), row)
    return user_id


def _insert_key(transaction: Transaction, key_id: str, user_id: str, key: str) -> None:
    row = {"id": key_id, "hash": hash_key(key), "user_id": user_id, "created_at": time.time()}
    transaction.execute(keys.insert(), row)
