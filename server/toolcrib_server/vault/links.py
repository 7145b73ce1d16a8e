"""The authorization-code flow, from making a link to storing its tokens.

All of its state is in the store, since the callback may reach another gateway than the one that
made the link. A link goes from `open` through `claimed` to `connected` or `failed`.
"""

import contextlib
import hashlib
import secrets
import time
from collections.abc import Callable, Mapping
from typing import Any

import orjson
import sqlalchemy as sa

from toolcrib import ConnectionLink, InvalidRequestError, NotFoundError
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.identity.caller import Caller, Role
from toolcrib_server.settings.roles import RoleSettings
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import connection_links as links
from toolcrib_server.store.text import storable
from toolcrib_server.store.waiting import Waiting
from toolcrib_server.vault.grants import Client, Grant, Grants, Key, is_token
from toolcrib_server.vault.provider import REQUEST_SECONDS, Provider, ProviderError, describe_error

LINK_SECONDS = 600
MAX_LINKS = 20
"""For one user. A new one ends the oldest."""

_TOPIC = "connection_link"
_CLAIM_SECONDS = 3 * REQUEST_SECONDS


def _id_of(state: str) -> str:
    return hashlib.sha256(state.encode(errors="replace")).hexdigest()


def _place(link_id: str, user_id: str) -> str:
    return f"connection_links/{user_id}/{link_id}"


def _no_longer_valid() -> InvalidRequestError:
    return InvalidRequestError("This link has expired, or was used or withdrawn. Get a new one.")


def withdraw(transaction: Transaction, which: sa.ColumnElement[bool]) -> None:
    for link_id in transaction.execute(links.delete().where(which).returning(links.c.id)).scalars():
        transaction.changed(_TOPIC, link_id)


class Links:
    def __init__(self, store: Store, grants: Grants, audit: AuditLog) -> None:
        self._store = store
        self._grants = grants
        self._audit = audit
        self._waiting = Waiting(store.changes, _TOPIC)

    async def make(
        self, caller: Caller, provider: Provider, redirect_uri: str, scopes: list[str]
    ) -> ConnectionLink:
        state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(48)
        link_id, expires_at = _id_of(state), time.time() + LINK_SECONDS
        record = {
            "exchange": {"redirect_uri": redirect_uri, "verifier": verifier, "scopes": scopes},
            "caller": [caller.name, caller.role.name, caller.actor],
            "client": provider.client,
        }
        row = Key(caller.id, provider.name)._asdict() | {
            "id": link_id,
            "status": "open",
            "error": "",
            "expires_at": expires_at,
            "sealed": self._store.sealer.seal(orjson.dumps(record), _place(link_id, caller.id)),
        }

        def insert(transaction: Transaction) -> None:
            mine = sa.select(links.c.id).where(links.c.user_id == caller.id)
            oldest = mine.order_by(links.c.expires_at.desc()).offset(MAX_LINKS - 1)
            withdraw(transaction, links.c.id.in_(oldest))
            transaction.execute(links.insert(), row)

        await self._store.write(insert)
        url = provider.consent_url(redirect_uri, state, verifier, scopes)
        return ConnectionLink(id=link_id, url=url, expires_at=expires_at)

    async def finish(
        self, provider_name: str, query: Mapping[str, str], find: Callable[[str], Provider]
    ) -> str:
        """Act on the provider's redirect. Returns the user's name. Raises `InvalidRequestError`."""
        link = await self._claim(provider_name, query.get("state", ""))
        record = orjson.loads(self._store.sealer.open(link.sealed, _place(link.id, link.user_id)))
        client = record.get("client")
        provider = (
            Provider.of_client(provider_name, Client(**client)) if client else find(provider_name)
        )
        name, role, actor = record["caller"]
        caller = Caller(link.user_id, name, Role(role, RoleSettings()), actor)
        try:
            provider.check_issuer(query.get("iss"))
            if "error" in query:
                raise ProviderError(f'it answered "{describe_error(query)}"')
            if not is_token(code := query.get("code", "")):
                raise ProviderError("it sent no code")
            grant = await provider.exchange(code, **record["exchange"])
        except ProviderError as error:
            message = f'Connecting to "{provider.name}" failed: {error}. Try a new link.'
            await self._store.write(lambda transaction: _end(transaction, link.id, message))
            self._audit.note(
                caller, "connection", provider.name, outcome="NOT_CONNECTED", detail=message
            )
            raise InvalidRequestError(message) from None
        if not await self._store.write(lambda transaction: self._keep(transaction, link, grant)):
            with contextlib.suppress(ProviderError):
                await provider.revoke(grant)
            raise _no_longer_valid()
        detail = " ".join(["connected", *(["with"] if grant.scopes else []), *grant.scopes])
        self._audit.note(caller, "connection", provider.name, detail=detail)
        return caller.name

    async def outcome(self, caller: Caller, link_id: str) -> str:
        """Wait until a link has led to a connection, and return the provider's name."""
        query = sa.select(links).where(
            links.c.id == storable(link_id), links.c.user_id == caller.id
        )

        async def look() -> str | None:
            link = await self._store.read(lambda connection: connection.execute(query).first())
            if link is None:
                raise NotFoundError("You have no such link. It may have been withdrawn.")
            if link.status == "connected":
                return str(link.provider)
            if link.error:
                raise InvalidRequestError(link.error)
            if link.expires_at < time.time():
                raise _no_longer_valid()
            return None

        return await self._waiting.until(link_id, look)

    async def purge(self) -> None:
        old = links.c.expires_at < time.time() - LINK_SECONDS
        await self._store.write(lambda transaction: withdraw(transaction, old), durable=False)

    async def _claim(self, provider: str, state: str) -> Any:
        # The provider is part of it, or one could send its users on with another's code.
        usable = (
            (links.c.id == _id_of(state))
            & (links.c.provider == storable(provider))
            & (links.c.status == "open")
            & (links.c.expires_at > time.time())
        )
        claim = links.update().where(usable).returning(links)
        claim = claim.values(status="claimed", expires_at=time.time() + _CLAIM_SECONDS)
        # Anyone can send this request, so only one that names a real link gets to write.
        known = await self._store.read(lambda c: c.scalar(sa.select(links.c.id).where(usable)))
        if not (known and (link := await self._store.write(lambda t: t.execute(claim).first()))):
            raise _no_longer_valid()
        return link

    def _keep(self, transaction: Transaction, link: Any, grant: Grant) -> bool:
        """False if the user has disconnected, or was deleted, in the meantime."""
        if wanted := _end(transaction, link.id):
            self._grants.put(transaction, Key(link.user_id, link.provider), grant)
        return wanted


def _end(transaction: Transaction, link_id: str, error: str = "") -> bool:
    transaction.changed(_TOPIC, link_id)
    update = links.update().where(links.c.id == link_id)
    update = update.values(status="failed" if error else "connected", error=error)
    return transaction.execute(update).rowcount > 0
