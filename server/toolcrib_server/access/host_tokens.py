"""The tokens that worker hosts present, and what each lets a host register."""

import hmac
import os
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from toolcrib import AuthenticationError, InvalidRequestError, LimitError, NotFoundError
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._protocol.errors import StartupError
from toolcrib._protocol.models import HostTokenInfo
from toolcrib._protocol.names import NAME_RULE, is_name
from toolcrib_server.access.keys import CHOSEN_KEY, check_name, hash_key
from toolcrib_server.identity.caller import Caller, require_admin
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.missed import MissedDeletions
from toolcrib_server.store.tables import host_tokens
from toolcrib_worker._settings.host import HOST_TOKEN_VARIABLE

_TOPIC = "host_token"
_MAX_TOKENS = 1000
_MAX_NAMES = 200
_MAX_PLUGIN_CHARS = 128


@dataclass(frozen=True)
class HostRights:
    name: str
    token_id: str = ""
    """Empty for a token that is not stored. Only a stored one has limits."""
    plugins: frozenset[str] = frozenset()
    toolkits: frozenset[str] = frozenset()

    @property
    def local(self) -> bool:
        return self is _LOCAL

    def allows_plugin(self, name: str) -> bool:
        return not self.token_id or name in self.plugins

    def allows_toolkit(self, name_or_alias: str) -> bool:
        return not self.token_id or name_or_alias in self.toolkits


_LOCAL = HostRights("(local)")
_SHARED = HostRights("(shared)")


class HostTokens:
    def __init__(self, store: Store, on_revoked: Callable[[str], None], *, remote: bool) -> None:
        """Unless `remote`, only the local host's token works. Raises `StartupError`."""
        self.local = secrets.token_urlsafe(32)
        """For the host that the gateway starts itself."""
        self._store = store
        self._remote = remote
        self._shared = os.environ.get(HOST_TOKEN_VARIABLE, "").strip() if remote else ""
        if self._shared and not CHOSEN_KEY.fullmatch(self._shared):
            raise StartupError(
                f"{HOST_TOKEN_VARIABLE} must be 16 to 512 ASCII characters with no spaces. "
                "Make one with: openssl rand -hex 32"
            )
        self._accepted: set[str] = set()
        self.missed = MissedDeletions(store, _TOPIC, host_tokens.c.id, self._accepted.copy)
        store.changes.listen(_TOPIC, self._accepted.discard)
        store.changes.listen(_TOPIC, on_revoked)

    async def authenticate(self, token: str) -> HostRights:
        digest = hash_key(token)
        for known, rights in ((self.local, _LOCAL), (self._shared, _SHARED)):
            if known and hmac.compare_digest(digest, hash_key(known)):
                return rights
        query = sa.select(host_tokens).where(host_tokens.c.hash == digest)
        if self._remote and (row := await self._store.read(lambda c: c.execute(query).first())):
            self._accepted.add(row.id)
            return HostRights(row.name, row.id, frozenset(row.plugins), frozenset(row.toolkits))
        raise AuthenticationError(
            "This is not a worker host's token here. An admin makes one with `toolcrib hosts add`."
        )

    async def any_remote(self) -> bool:
        """Whether some remote host could attach."""
        return self._remote and bool(self._shared or await self._store.read(_listed))

    async def add(
        self, caller: Caller, name: str, plugins: Sequence[str], toolkits: Sequence[str]
    ) -> str:
        """Make a token. With no `toolkits`, it allows those that are called like the plugins."""
        require_admin(caller, "add host tokens")
        check_name("token", name)
        _check_limits(plugins, toolkits or plugins)
        token = "tch_" + secrets.token_urlsafe(32)
        row = {
            "id": "h_" + secrets.token_hex(12),
            "name": name,
            "hash": hash_key(token),
            "plugins": sorted(set(plugins)),
            "toolkits": sorted(set(toolkits or plugins)),
            "created_at": time.time(),
        }

        def insert(transaction: Transaction) -> None:
            names = _names(transaction)
            if name in names:
                raise InvalidRequestError(
                    f"The token {quote(name)} exists. Revoke it, or choose another name."
                )
            if len(names) >= _MAX_TOKENS:
                raise LimitError(f"There are {_MAX_TOKENS:,} host tokens. Revoke some.")
            transaction.execute(host_tokens.insert(), row)

        await self._store.write(insert)
        return token

    async def revoke(self, caller: Caller, name: str) -> None:
        require_admin(caller, "revoke host tokens")

        def delete(transaction: Transaction) -> None:
            names = _names(transaction)
            if name not in names:
                hint = did_you_mean(name, names) or " `toolcrib hosts` lists them."
                raise NotFoundError(f"No host token {quote(name)}.{hint}")
            transaction.execute(host_tokens.delete().where(host_tokens.c.id == names[name]))
            transaction.changed(_TOPIC, names[name])

        await self._store.write(delete)

    async def describe(self, caller: Caller) -> list[HostTokenInfo]:
        require_admin(caller, "list host tokens")
        return await self._store.read(_listed)


def _check_limits(plugins: Sequence[str], toolkits: Sequence[str]) -> None:
    if not plugins:
        raise InvalidRequestError("Name at least one plugin that the host may register.")
    if max(len(plugins), len(toolkits)) > _MAX_NAMES:
        raise InvalidRequestError(f"A token may name {_MAX_NAMES} plugins, and as many toolkits.")
    for plugin in plugins:
        if not (0 < len(plugin) <= _MAX_PLUGIN_CHARS and plugin.isprintable()) or "/" in plugin:
            raise InvalidRequestError(
                f"{quote(plugin)} is not a plugin's name. A one-file plugin is called like its "
                "file, without the folder and `.py`."
            )
    for toolkit in toolkits:
        if not is_name(toolkit):
            raise InvalidRequestError(
                f"A toolkit cannot be called {quote(toolkit)}. Name the host's toolkits: "
                f"{NAME_RULE}."
            )


def _names(transaction: Transaction) -> dict[str, str]:
    rows = transaction.execute(sa.select(host_tokens.c.name, host_tokens.c.id))
    return {row.name: row.id for row in rows}


def _listed(connection: sa.Connection) -> list[HostTokenInfo]:
    return [
        HostTokenInfo(
            name=row.name, plugins=row.plugins, toolkits=row.toolkits, created_at=row.created_at
        )
        for row in connection.execute(sa.select(host_tokens).order_by(host_tokens.c.name))
    ]
