"""From a credential to a caller.

Users of different origins cannot share a name: a local one has neither ":" nor "/", an identity
provider's starts with "oidc:", and an end user's is the backend's name, "/", and their id.
"""

import secrets
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote as percent_encode

import sqlalchemy as sa

from toolcrib import AuthenticationError, LimitError, PermissionDeniedError
from toolcrib_server.access.keys import hash_key
from toolcrib_server.identity.caller import Caller, Role
from toolcrib_server.settings.model import Settings
from toolcrib_server.settings.roles import RoleSettings
from toolcrib_server.store.cache import Cache
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import keys, users
from toolcrib_server.store.text import check_key

if TYPE_CHECKING:
    from toolcrib_server.access.oidc import Issuer

KEY_TOPIC, USER_TOPIC = "key", "user"
LOCAL = "local"

_MAX_ID_BYTES = 256
_BAD_KEY = "The key is not valid here. Ask the gateway's admin for one."


class User(NamedTuple):
    id: str
    name: str
    role: str
    origin: str


class _Key(NamedTuple):
    user_id: str
    user_name: str
    expires_at: float | None


def name_part(outside_id: str) -> str:
    """Another system's id for a user, as part of a name."""
    return percent_encode(check_key(outside_id, "A user's id", _MAX_ID_BYTES), safe="@+|")


def insert_user(transaction: Transaction, name: str, role: str, origin: str) -> str | None:
    """Returns the new user's id, or None if the name is taken."""
    user_id = "u_" + secrets.token_hex(12)
    row = {"id": user_id, "name": name, "role": role, "origin": origin, "created_at": time.time()}
    added = transaction.insert(users).values(row).on_conflict_do_nothing().returning(users.c.id)
    return user_id if transaction.execute(added).first() else None


class Identities:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.roles = {name: Role(name, role) for name, role in settings.roles.items()}
        self.issuer: Issuer | None = None
        if settings.oidc:
            from toolcrib_server.access import oidc  # Most gateways never load its libraries.

            self.issuer = oidc.Issuer(settings.oidc, self.roles)
        self._removed_roles: dict[str, Role] = {}
        self._store = store
        self._max_guests = settings.limits.users_per_origin
        self._keys = Cache(store, KEY_TOPIC, _load_key)
        self._users = Cache(store, USER_TOPIC, _load_user)

    async def authenticate(
        self, authorization: str, as_user: str = "", *, again: bool = False
    ) -> Caller:
        """The caller that an `authorization` header stands for, or that end user of theirs.

        `again` is for a request that is already running. It brings back no deleted user, and does
        not wait for the identity provider.
        """
        scheme, _space, secret = authorization.strip().partition(" ")
        if scheme.lower() != "bearer" or not secret:
            raise AuthenticationError("No key was sent. Send `authorization: Bearer KEY`.")
        secret = secret.strip()
        if self.issuer and secret.startswith("eyJ") and secret.count(".") == 2:
            subject, role, _, claims = await self.issuer.identify(secret, may_fetch=not again)
            user = await self._guest(f"oidc:{name_part(subject)}", self.issuer.url, again)
            caller = Caller(user.id, user.name, self.role(role), "", subject, claims)
        else:
            caller = await self.by_key_hash(hash_key(secret))
        return await self.end_user(caller, as_user, again=again) if as_user else caller

    async def by_key_hash(self, key_hash: str) -> Caller:
        key = await self._keys.get(key_hash)
        user = await self._users.get(key.user_name) if key else None
        if key is None or user is None or user.id != key.user_id:
            raise AuthenticationError(_BAD_KEY)
        if key.expires_at and key.expires_at < time.time():
            raise AuthenticationError("The key has expired. Ask the gateway's admin for another.")
        return Caller(user.id, user.name, self.role(user.role))

    async def end_user(self, backend: Caller, outside_id: str, *, again: bool = False) -> Caller:
        if backend.actor or not (role := backend.role.settings.act_as):
            raise PermissionDeniedError(
                f'The role "{backend.role.name}" may not act for end users. It needs `act_as`.'
            )
        user = await self._guest(f"{backend.name}/{name_part(outside_id)}", backend.id, again)
        return Caller(user.id, user.name, self.role(user.role or role), backend.name, outside_id)

    async def _guest(self, name: str, origin: str, again: bool) -> User:
        """A user whom another system vouches for, made on first use."""

        def insert(transaction: Transaction) -> None:
            # If the backend was deleted meanwhile, nothing would ever delete this user.
            backend = sa.select(users.c.id).where(users.c.id == origin)
            if "/" in name and not transaction.execute(backend).first():
                raise AuthenticationError(_BAD_KEY)
            count = sa.select(sa.func.count()).where(users.c.origin == origin)
            if transaction.execute(count).scalar_one() >= self._max_guests:
                raise LimitError(
                    f"There are {self._max_guests:,} such users (limits.users_per_origin). "
                    "Delete those who have left."
                )
            insert_user(transaction, name, "", origin)

        if (user := await self._users.get(name)) is None and not again:
            await self._store.write(insert)
            user = await self._users.get(name)
        if user is None:
            raise AuthenticationError("The user was deleted.")
        if user.origin != origin:
            raise AuthenticationError("This name belongs to a user of another origin.")
        return user

    def replace_roles(self, roles: Mapping[str, RoleSettings]) -> None:
        for name in self.roles.keys() - roles.keys():
            self._removed_roles[name] = self.roles.pop(name)
            self._removed_roles[name].apply(RoleSettings())
        for name, settings in roles.items():
            self.roles[name] = self.role(name)
            self.roles[name].apply(settings)
        if self.issuer:
            self.issuer.replace_roles(self.roles)

    def role(self, name: str) -> Role:
        """One that toolcrib.yaml no longer has allows nothing."""
        if role := self.roles.get(name) or self._removed_roles.get(name):
            return role
        return self._removed_roles.setdefault(name, Role(name, RoleSettings()))


def _load_key(connection: sa.Connection, key_hash: str) -> _Key | None:
    query = sa.select(users.c.id, users.c.name, keys.c.expires_at).join_from(users, keys)
    row = connection.execute(query.where(keys.c.hash == key_hash)).first()
    return _Key(*row) if row else None


def _load_user(connection: sa.Connection, name: str) -> User | None:
    query = sa.select(users.c.id, users.c.name, users.c.role, users.c.origin)
    row = connection.execute(query.where(users.c.name == name)).first()
    return User(*row) if row else None
