"""A session's configurations, saved under a key without their secrets."""

from typing import Any

import sqlalchemy as sa

from toolcrib import InvalidRequestError, LimitError, NotFoundError, RestoreResult
from toolcrib._formats import json_text
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib_server.catalog.configuration import Configuration, Pick
from toolcrib_server.catalog.drafts import (
    Drafts,
    Rejected,
    has,
    parse_settings,
    patched,
    split_secrets,
)
from toolcrib_server.catalog.scopes import Scopes
from toolcrib_server.catalog.view import View, Views
from toolcrib_server.identity.caller import Caller
from toolcrib_server.store.database import Store, Transaction
from toolcrib_server.store.tables import states
from toolcrib_server.store.text import check_key

MAX_STATES = 1000
_MAX_KEY_BYTES = 256


def _row_of(caller: Caller, key: str) -> sa.ColumnElement[bool]:
    check_key(key, "A state's key", _MAX_KEY_BYTES)
    return (states.c.user_id == caller.id) & (states.c.key == key)


def _place(caller: Caller, key: str) -> str:
    return f"states/{caller.id}/{key}"


class States:
    def __init__(self, store: Store, views: Views, scopes: Scopes, drafts: Drafts) -> None:
        self._store = store
        self._views = views
        self._scopes = scopes
        self._drafts = drafts

    async def save(self, caller: Caller, session_id: str, key: str) -> list[str]:
        row = _row_of(caller, key)
        view = await self._session_view(caller, session_id)
        contents = await self._scopes.cache.get(session_id)
        records = {name: _record(view, item) for name, item in contents.items()}
        sealed = self._store.sealer.seal(json_text.dumps(records).encode(), _place(caller, key))

        def replace(transaction: Transaction) -> None:
            transaction.execute(states.delete().where(row))
            mine = sa.select(sa.func.count()).where(states.c.user_id == caller.id)
            if transaction.execute(mine).scalar_one() >= MAX_STATES:
                raise LimitError(f"You have {MAX_STATES:,} saved states. Clear some.")
            values = {"user_id": caller.id, "key": key, "sealed": sealed}
            transaction.execute(states.insert(), values)

        await self._store.write(replace)
        return list(records)

    async def keys(self, caller: Caller) -> list[str]:
        query = sa.select(states.c.key).where(states.c.user_id == caller.id)
        return sorted(await self._store.read(lambda connection: connection.scalars(query).all()))

    async def restore(
        self, caller: Caller, session_id: str, key: str, secrets_json: str
    ) -> RestoreResult:
        view = await self._session_view(caller, session_id)
        query = sa.select(states.c.sealed).where(_row_of(caller, key))
        if (sealed := await self._store.read(lambda connection: connection.scalar(query))) is None:
            hint = did_you_mean(key, await self.keys(caller)) or " Save a session first."
            raise NotFoundError(f"No state is saved under {quote(key)}.{hint}")
        records = json_text.loads(self._store.sealer.open(sealed, _place(caller, key)).decode())
        secrets = _read_secrets(secrets_json, records)
        result = RestoreResult()
        for name, record in records.items():
            try:
                needed = await self._restore_one(view, name, record, secrets.get(name, {}))
            except Rejected as error:
                result.failed[name] = str(error)
                continue
            if needed:
                result.needed[name] = needed
            else:
                result.restored.append(name)
        return result

    async def clear(self, caller: Caller, key: str) -> bool:
        return await self._store.delete(states.delete().where(_row_of(caller, key)))

    async def _session_view(self, caller: Caller, session_id: str) -> View:
        if not session_id:
            raise InvalidRequestError("State is saved from a session, and restored into one.")
        return await self._views.of(caller, session_id)

    async def _restore_one(
        self, view: View, name: str, record: dict[str, Any], secrets: dict[str, Any]
    ) -> list[str]:
        """Returns the secrets that are missing."""
        session = view.sessions[0]
        only = None if record["only"] is None else frozenset(record["only"])
        if "toolkit" not in record:
            if name not in (await self._views.of(view.caller, session.parent_id or "")).entries:
                raise Rejected("It refers to a configuration that you no longer have.")
            await self._scopes.save_pick(Pick(name=name, only=only), session.id, session.user_id)
            return []
        shape = view.settings_shape(record["toolkit"])
        settings = patched(shape, record["settings"], secrets)
        if needed := [".".join(path) for path in record["secrets"] if not has(settings, path)]:
            return needed
        draft = self._drafts.make(
            view, record["toolkit"], name, json_text.dumps(settings), "session", session.id
        )
        await self._drafts.prove(view, draft)
        draft.configuration.only, draft.configuration.enabled = only, record["enabled"]
        await self._scopes.save(draft.configuration)
        return []


def _record(view: View, item: Configuration | Pick) -> dict[str, Any]:
    record: dict[str, Any] = {"only": None if item.only is None else sorted(item.only)}
    if isinstance(item, Configuration):
        shape = view.settings_shape(item.toolkit)
        settings, secrets = split_secrets(shape, json_text.loads(item.settings_json))
        record |= {"toolkit": item.toolkit, "enabled": item.enabled}
        record |= {"settings": settings, "secrets": secrets}
    return record


def _read_secrets(text: str, records: dict[str, Any]) -> dict[str, Any]:
    try:
        secrets = parse_settings(text)
    except Rejected as error:
        raise InvalidRequestError(str(error)) from None
    for name, given in secrets.items():
        if name not in records or not isinstance(given, dict):
            raise InvalidRequestError(
                'Give secrets by configuration, as in {"shop": {"password": "..."}}. '
                f"This state has: {', '.join(records) or 'none'}."
            )
    return secrets
