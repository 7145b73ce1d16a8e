"""Managing users and their keys."""

import logging
import secrets
import time
from typing import Any

import sqlalchemy as sa

from toolcrib import InvalidRequestError, KeyInfo, NotFoundError, UserInfo
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._protocol.errors import StartupError
from toolcrib_server.access.identities import KEY_TOPIC, LOCAL, USER_TOPIC, Identities, insert_user
from toolcrib_server.access.keys import CHOSEN_KEY, check_name, hash_key, new_key
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.identity.caller import Caller, require_admin
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import keys, users
from toolcrib_server.store.text import storable

log = logging.getLogger(__name__)

ADMIN_KEY_VARIABLE = "TOOLCRIB_ADMIN_KEY"
GONE_TOPIC = "user_gone"
"""Its key is the id of a user who was deleted."""

_ADMIN = "admin"
_FIRST_KEY_ID = "startup"
_MAX_KEYS = 100


class Users:
    def __init__(self, store: Store, identities: Identities, audit: AuditLog) -> None:
        self._store = store
        self._roles = identities.roles
        self._audit = audit

    async def set_admin_key(self, key: str) -> None:
        """Make the user `admin` if need be, with this key in place of the last start's."""
        if not CHOSEN_KEY.fullmatch(key):
            raise StartupError(
                f"{ADMIN_KEY_VARIABLE} (or admin.key) must be 16 to 512 ASCII characters with no "
                "spaces. Make one with: openssl rand -hex 32"
            )

        def replace(transaction: Transaction) -> None:
            insert_user(transaction, _ADMIN, _ADMIN, LOCAL)
            admin = _find(transaction, _ADMIN)
            old = transaction.execute(sa.select(keys.c.hash).where(keys.c.id == _FIRST_KEY_ID))
            if old.scalar() != hash_key(key):
                if _delete_keys(transaction, keys.c.id == _FIRST_KEY_ID):
                    log.warning("The admin key has changed. The one before works on no replica.")
                _insert_key(transaction, admin.id, key, 0, _FIRST_KEY_ID)

        await self._store.write(replace)

    async def add(self, caller: Caller, name: str, role: str, expires_in: float = 0) -> str:
        """Make a user, and return their first key."""
        require_admin(caller, "add users")
        check_name("user", name)
        role, key = self._known_role(role), new_key()

        def insert(transaction: Transaction) -> None:
            if (user_id := insert_user(transaction, name, role, LOCAL)) is None:
                raise InvalidRequestError(f"The user {quote(name)} exists. Choose another name.")
            _insert_key(transaction, user_id, key, expires_in)

        await self._store.write(insert)
        self._audit.note(caller, "admin", name, detail=f"added the user, as {role}")
        return key

    async def page(self, caller: Caller, after: str, size: int) -> list[UserInfo]:
        """Users by name: all for an admin, and for a backend its end users."""
        backends = users.alias()
        origin = sa.func.coalesce(backends.c.name, users.c.origin).label("origin")
        query = (
            sa.select(users.c.name, users.c.role, origin, users.c.created_at)
            .outerjoin(backends, backends.c.id == users.c.origin)
            .where(users.c.name > storable(after))
            .order_by(users.c.name)
            .limit(size)
        )
        if caller.role.settings.act_as and not caller.role.admin:
            query = query.where(users.c.origin == caller.id)
        else:
            require_admin(caller, "list users")
        rows = await self._store.read(lambda connection: connection.execute(query).all())
        return [UserInfo(**row._asdict()) for row in rows]

    async def set_role(self, caller: Caller, name: str, role: str) -> None:
        require_admin(caller, "change roles")
        role = self._known_role(role)

        def update(transaction: Transaction) -> None:
            user = _find(transaction, name)
            if name == _ADMIN or (user.origin != LOCAL and (role == _ADMIN or "/" not in name)):
                raise InvalidRequestError(f"{quote(name)} cannot be given the role {quote(role)}.")
            transaction.execute(users.update().where(users.c.id == user.id).values(role=role))
            transaction.changed(USER_TOPIC, name)

        await self._store.write(update)
        self._audit.note(caller, "admin", name, detail=f"set the role to {role}")

    async def delete(self, caller: Caller, name: str) -> None:
        """With all that they own, and their end users. Their audit rows stay."""
        if not (caller.role.settings.act_as and name.startswith(f"{caller.name}/")):
            require_admin(caller, "delete users")
        if name == _ADMIN:
            raise InvalidRequestError('The user "admin" cannot be deleted.')

        def remove(transaction: Transaction) -> None:
            user = _find(transaction, name)
            _delete_keys(transaction, keys.c.user_id == user.id)
            both = users.delete().where((users.c.id == user.id) | (users.c.origin == user.id))
            for gone in transaction.execute(both.returning(users.c.id, users.c.name)):
                transaction.changed(USER_TOPIC, gone.name)
                transaction.changed(GONE_TOPIC, gone.id)

        await self._store.write(remove)
        self._audit.note(caller, "admin", name, detail="deleted the user")

    async def add_key(self, caller: Caller, name: str, expires_in: float = 0) -> str:
        require_admin(caller, "make keys")
        key = new_key()

        def insert(transaction: Transaction) -> str:
            user = _find(transaction, name)
            if user.origin != LOCAL:
                raise InvalidRequestError(f"{quote(name)} signs in elsewhere, and has no keys.")
            mine = keys.c.user_id == user.id
            _delete_keys(transaction, mine & (keys.c.expires_at < time.time()))
            if (
                transaction.execute(sa.select(sa.func.count()).where(mine)).scalar_one()
                >= _MAX_KEYS
            ):
                raise InvalidRequestError(f"{quote(name)} has {_MAX_KEYS} keys. Revoke some.")
            return _insert_key(transaction, user.id, key, expires_in)

        key_id = await self._store.write(insert)
        self._audit.note(caller, "admin", name, detail=f"made the key {key_id}")
        return key

    async def keys_of(self, caller: Caller, name: str) -> list[KeyInfo]:
        require_admin(caller, "list keys")
        expires_at = sa.func.coalesce(keys.c.expires_at, 0).label("expires_at")
        query = sa.select(keys.c.id, users.c.name.label("user"), keys.c.created_at, expires_at)
        query = query.outerjoin_from(users, keys).where(users.c.name == storable(name))
        rows = await self._store.read(lambda c: c.execute(query.order_by(keys.c.created_at)).all())
        if not rows:
            raise _no_user(name)
        return [KeyInfo(**row._asdict()) for row in rows if row.id]

    async def revoke(self, caller: Caller, name: str, key_id: str = "") -> int:
        """Revoke one of a user's keys, or all. Returns how many."""
        require_admin(caller, "revoke keys")
        if key_id == _FIRST_KEY_ID:
            raise InvalidRequestError("To replace this key, delete admin.key and start again.")

        def remove(transaction: Transaction) -> int:
            which = keys.c.id == storable(key_id) if key_id else keys.c.id != _FIRST_KEY_ID
            count = _delete_keys(
                transaction, which & (keys.c.user_id == _find(transaction, name).id)
            )
            if key_id and not count:
                raise NotFoundError(f"{quote(name)} has no key {quote(key_id)}.")
            return count

        count = await self._store.write(remove)
        self._audit.note(caller, "admin", name, detail=f"revoked {key_id or 'every key'}")
        return count

    def _known_role(self, role: str) -> str:
        if role.lower() not in self._roles:
            hint = did_you_mean(role, self._roles) or f" Roles: {', '.join(self._roles)}."
            raise InvalidRequestError(f"No role {quote(role)}.{hint}")
        return role.lower()


def _find(transaction: Transaction, name: str) -> Any:
    query = sa.select(users).where(users.c.name == storable(name))
    if user := transaction.execute(query).first():
        return user
    raise _no_user(name)


def _no_user(name: str) -> NotFoundError:
    return NotFoundError(f"No user {quote(name)}. `toolcrib users list` shows them.")


def _insert_key(
    transaction: Transaction, user_id: str, key: str, expires_in: float, key_id: str = ""
) -> str:
    now, key_id = time.time(), key_id or "k_" + secrets.token_hex(6)
    row = {"id": key_id, "hash": hash_key(key), "user_id": user_id, "created_at": now}
    transaction.execute(
        keys.insert().values(**row, expires_at=now + expires_in if expires_in else None)
    )
    return key_id


def _delete_keys(transaction: Transaction, which: sa.ColumnElement[bool]) -> int:
    hashes = transaction.execute(keys.delete().where(which).returning(keys.c.hash)).scalars().all()
    for key_hash in hashes:
        transaction.changed(KEY_TOPIC, key_hash)
    return len(hashes)
