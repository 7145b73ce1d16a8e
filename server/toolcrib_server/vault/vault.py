"""What a user, and a tool on their behalf, can do with their connections."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from functools import partial
from typing import Literal

from toolcrib import (
    ConnectionInfo,
    ConnectionLink,
    DisconnectResult,
    ErrorCode,
    InvalidRequestError,
    NotFoundError,
)
from toolcrib._formats.suggest import quote
from toolcrib._process.local import READER, WRITER
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.catalog.drafts import unknown_provider
from toolcrib_server.catalog.sign_in import SignIn
from toolcrib_server.catalog.view import Views
from toolcrib_server.identity.caller import Caller
from toolcrib_server.refusal import Refusal
from toolcrib_server.settings.model import Settings
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.sealing import SealError
from toolcrib_server.store.tables import connection_links
from toolcrib_server.store.text import storable
from toolcrib_server.tasks import Tasks
from toolcrib_server.vault.discovery import discover
from toolcrib_server.vault.grants import MAX_TOKEN_CHARS, Grant, Grants, Key, Stored, is_token
from toolcrib_server.vault.links import LINK_SECONDS, Links, withdraw
from toolcrib_server.vault.provider import REQUEST_SECONDS, Provider, ProviderError
from toolcrib_server.vault.refresh import Refresher

CALLBACK_PATH = "/oauth/{provider}/callback"
CLIENT_PATH = "/oauth/{provider}/client.json"


class Vault:
    def __init__(self, settings: Settings, store: Store, views: Views, audit: AuditLog) -> None:
        self.providers = {
            name: Provider(name, each) for name, each in sorted(settings.providers.items())
        }
        self.public_url = settings.public_url
        """Where browsers reach the HTTP door. On loopback, the door fills it in."""
        self._store = store
        self._views = views
        self._audit = audit
        self._grants = Grants(store.sealer)
        self._links = Links(store, self._grants, audit)
        self._exchanges = Tasks()
        self._refresher = Refresher(store, self._grants, audit, self._exchanges)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        chores = Tasks()
        chores.repeat(LINK_SECONDS, self._links.purge)
        try:
            yield
        finally:
            await chores.close()
            # A refresh that is cut short may lose the only valid refresh token.
            await self._exchanges.wait(REQUEST_SECONDS + 5)
            await self._exchanges.close()

    def provider(self, name: str, kind: str = "") -> Provider:
        if (provider := self.providers.get(name)) is None:
            raise NotFoundError(unknown_provider(self.providers, name))
        if kind and provider.settings.kind != kind:
            takes = "an API key, and has no link" if kind == "oauth" else "no API key. Get a link"
            raise InvalidRequestError(f'The provider "{name}" takes {takes}.')
        return provider

    async def connections(self, caller: Caller) -> list[ConnectionInfo]:
        held = await self._store.read(partial(self._grants.all_of, user_id=caller.id))
        found = [_info(name, p.settings.kind, held.get(name)) for name, p in self.providers.items()]
        for name, source in (await self._sources(caller)).items():
            found.append(_info(name, "oauth", _for_source(held.get(name), source)))
        return found

    async def start(self, caller: Caller, name: str) -> ConnectionLink:
        redirect_uri = self.public_url + CALLBACK_PATH.format(provider=name)
        if (source := (await self._sources(caller)).get(name)) is None:
            provider = self.provider(name, "oauth")
        if not self.public_url:
            raise InvalidRequestError(
                "The gateway has no address for the provider to send you back to. "
                "The operator should set `public_url` in toolcrib.yaml."
            )
        if source is None:
            scopes = await self._scopes_for(caller, provider)
        else:
            document_url = self.public_url + CLIENT_PATH.format(provider=name)
            try:
                client, scopes = await discover(source, redirect_uri, document_url)
            except ProviderError as error:
                raise InvalidRequestError(f'Nobody can sign in to "{name}": {error}.') from None
            provider = Provider.of_client(name, client)
        return await self._links.make(caller, provider, redirect_uri, scopes)

    async def finish(self, name: str, query: Mapping[str, str]) -> str:
        """Act on a provider's redirect, and return the name of the user who is now connected."""
        return await self._links.finish(name, query, partial(self.provider, kind="oauth"))

    async def wait(self, caller: Caller, link_id: str, timeout: float) -> ConnectionInfo | None:
        try:
            async with asyncio.timeout(timeout or None):
                name = await self._links.outcome(caller, link_id)
        except TimeoutError:
            return None
        stored = await self._stored(caller, name)
        return _info(name, "oauth", stored.grant if stored else None)

    async def set_api_key(self, caller: Caller, name: str, api_key: str) -> ConnectionInfo:
        self.provider(name, "api_key")
        if not is_token(api_key := api_key.strip()):
            raise InvalidRequestError(
                f"An API key has 1 to {MAX_TOKEN_CHARS:,} printable ASCII characters, on one line."
            )
        grant = Grant(kind="api_key", connected_at=time.time(), token=api_key)
        await self._store.write(partial(self._grants.put, key=Key(caller.id, name), grant=grant))
        self._audit.note(caller, "connection", name, detail="connected with an API key")
        return _info(name, "api_key", grant)

    async def disconnect(self, caller: Caller, name: str) -> DisconnectResult:
        # In a task of its own: once the row is gone, nothing else could revoke the grant.
        task = self._exchanges.start(self._disconnect(caller, name))
        result: DisconnectResult = await asyncio.shield(task)
        if not result.removed and name not in await self._sources(caller):
            self.provider(name)
        return result

    async def token(
        self, caller: Caller, provider: Provider, scopes: Iterable[str] = (), rejected: str = ""
    ) -> str:
        """The caller's live token. It does not judge who will get it. Raises `Refusal`."""
        name, kind = provider.name, provider.settings.kind
        stored = await self._stored(caller, name)
        if stored is None or stored.grant.kind != kind or stored.grant.client:
            raise _not_connected(caller, name, "is not connected")
        if kind == "oauth" and (missing := [s for s in scopes if not stored.grant.covers(s)]):
            raise _not_connected(
                caller, name, f"was connected without the scope {quote(min(missing))}"
            )
        return await self._live_token(caller, provider, stored, rejected)

    async def source_token(self, caller: Caller, name: str, source: SignIn, rejected: str) -> str:
        """The same, for a source that is its own provider."""
        stored = await self._stored(caller, name)
        if not (stored and stored.grant.client and _for_source(stored.grant, source)):
            raise _not_connected(caller, name, "is not connected")
        provider = Provider.of_client(name, stored.grant.client)
        return await self._live_token(caller, provider, stored, rejected)

    async def _stored(self, caller: Caller, name: str) -> Stored | None:
        return await self._store.read(partial(self._grants.get, key=Key(caller.id, name)))

    async def _sources(self, caller: Caller) -> dict[str, SignIn]:
        view = await self._views.of(caller)
        return {
            name: source
            for name, entry in view.entries.items()
            if (source := entry.configuration.sign_in) and name not in self.providers
            if entry.spec.trusted and view.shows(entry.configuration)
        }

    async def _live_token(
        self, caller: Caller, provider: Provider, stored: Stored, rejected: str
    ) -> str:
        name, grant = provider.name, stored.grant
        usable = grant.live and grant.token != rejected
        if grant.refresh_token and (grant.due or not usable):
            outcome = await self._refresher.after(caller, provider, stored)
            if outcome is None or (
                isinstance(outcome, Grant) and _server_of(outcome) != _server_of(grant)
            ):
                raise _not_connected(caller, name, "is not connected")
            if isinstance(outcome, Grant):
                grant, usable = outcome, bool(outcome.token)
            elif not (usable and grant.live):
                raise Refusal(
                    ErrorCode.TOOL_ERROR,
                    f'The token for "{name}" could not be refreshed: {str(outcome).rstrip(".")}. '
                    "The connection is kept. Try again shortly.",
                )
        if not usable:
            raise _not_connected(caller, name, "no longer accepts the user's connection")
        return grant.token

    async def _scopes_for(self, caller: Caller, provider: Provider) -> list[str]:
        """The provider's own, and those of the toolkits that could use this user's token."""
        view, settings = await self._views.of(caller), provider.settings
        offers = [offer for offer in view.toolkits() if settings.admits(offer.definition.name)]
        for entry in view.entries.values():
            own = entry.configuration
            shown = own.scope == "operator" and view.shows(own)
            if shown and settings.admits(own.toolkit, own.name):
                offers.append(entry.offer)
        declared = (scope for offer in offers for scope in offer.oauth.get(provider.name, ()))
        return sorted({*settings.scopes, *declared})

    async def _disconnect(self, caller: Caller, name: str) -> DisconnectResult:
        key = Key(caller.id, storable(name))

        def remove(transaction: Transaction) -> bytes | None:
            withdraw(transaction, key.rows_of(connection_links))
            return self._grants.remove(transaction, key)

        if (sealed := await self._store.write(remove)) is None:
            return DisconnectResult(removed=False, revoked=False, warning="")
        revoked, warning = False, ""
        try:
            grant = self._grants.open(key, sealed)
            if grant.kind == "oauth" and grant.token:
                provider = (
                    Provider.of_client(name, grant.client)
                    if grant.client
                    else self.providers.get(name)
                )
                if provider is None:
                    raise ProviderError("it is no longer in toolcrib.yaml")
                await provider.revoke(grant)
                revoked = True
        except (ProviderError, SealError) as error:
            warning = (
                f'The tokens are deleted, but "{name}" has not revoked them: '
                f"{str(error).rstrip('.')}. Remove the app in your account there."
            )
        detail = "disconnected, and revoked" if revoked else f"disconnected. {warning}"
        self._audit.note(caller, "connection", name, detail=detail.rstrip(". "))
        return DisconnectResult(removed=True, revoked=revoked, warning=warning)


def _not_connected(caller: Caller, name: str, why: str) -> Refusal:
    command = f"toolcrib connect {name}"
    command += f" --user {caller.name}" if caller.name in (READER, WRITER) else ""
    return Refusal(
        ErrorCode.NOT_CONNECTED,
        f'The provider "{name}" {why}. The user should run `{command}`, or connect '
        "it in their app. Then call again.",
    )


def _server_of(grant: Grant) -> str | None:
    return grant.client.server_url if grant.client else None


def _for_source(grant: Grant | None, source: SignIn) -> Grant | None:
    """A token is for one server, and not for whichever has its source's name later."""
    return grant if grant and _server_of(grant) == source.url else None


def _info(name: str, kind: Literal["oauth", "api_key"], grant: Grant | None) -> ConnectionInfo:
    info = partial(ConnectionInfo, provider=name, kind=kind)
    if grant is None or grant.kind != kind:
        return info(status="not_connected", scopes=[], connected_at=0.0)
    status = "connected" if grant.live or grant.refresh_token else "expired"
    return info(status=status, scopes=grant.scopes, connected_at=grant.connected_at)
