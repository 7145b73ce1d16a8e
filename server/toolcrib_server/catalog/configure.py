"""Configuring a toolkit: check in a new worker, switch, drain the old."""

from dataclasses import dataclass, field
from typing import Any

from toolcrib import ConfigureResult, InvalidRequestError
from toolcrib._formats import json_text
from toolcrib._formats.shape import Shape
from toolcrib._protocol.models import Scope
from toolcrib_server.catalog.configuration import Configuration
from toolcrib_server.catalog.drafts import Draft, Drafts, Rejected
from toolcrib_server.catalog.entry import spec_for
from toolcrib_server.catalog.retiring import Retirer
from toolcrib_server.catalog.scopes import Scopes
from toolcrib_server.catalog.view import View
from toolcrib_server.catalog.views import Views
from toolcrib_server.identity.caller import Caller, require_admin

_WHERE = {"operator": "for everyone", "user": "and saved", "session": "for this session"}


@dataclass(frozen=True, kw_only=True)
class ConfigureRequest:
    toolkit: str
    config_json: str = field(repr=False)
    session_id: str = ""
    name: str = ""
    scope: Scope | None = None
    ensure: bool = False


class Configurer:
    def __init__(self, views: Views, drafts: Drafts, scopes: Scopes, retirer: Retirer) -> None:
        self._views = views
        self._drafts = drafts
        self._scopes = scopes
        self._retirer = retirer

    async def configure(self, caller: Caller, request: ConfigureRequest) -> ConfigureResult:
        scope = request.scope or ("session" if request.session_id else "user")
        view = await self._view_for(caller, scope, request.session_id)
        try:
            draft = self._drafts.make(
                view, request.toolkit, request.name, request.config_json, scope, request.session_id
            )
            if request.ensure and (present := _in_place(view, draft)):
                message = f'"{present.name}" is already configured with these settings.'
                return ConfigureResult(
                    status="ok", message=message, name=present.name, scope=present.scope
                )
            warnings = await self._drafts.prove(view, draft)
        except Rejected as error:
            return error.as_result(request.name[:100], scope)
        new = draft.configuration
        old = (await self._scopes.cache.get(new.scope_id)).get(new.name)
        await self._scopes.save(new)
        if isinstance(old, Configuration):
            await self._retirer.retire(old, but=spec_for(new, draft.offer, caller))
        message = " ".join([f'"{new.name}" is configured {_WHERE[scope]}.', *warnings])
        return ConfigureResult(
            status="ok",
            message=message,
            name=new.name,
            scope=scope,
            warnings=warnings,
            changed=True,
        )

    async def _view_for(self, caller: Caller, scope: Scope, session_id: str) -> View:
        if scope == "operator":
            require_admin(caller, "configure the operator's scope")
        if scope == "session" and not session_id:
            raise InvalidRequestError("The session's scope needs a session. Open one first.")
        return await self._views.of(caller, session_id if scope == "session" else "")


def _in_place(view: View, draft: Draft) -> Configuration | None:
    """The configuration in view, if it already has the draft's values for the draft's keys."""
    wanted = draft.configuration
    entry = view.live.entries.get(wanted.name)
    if entry is None or entry.configuration.toolkit != wanted.toolkit:
        return None
    if (entry.configuration.scope == "operator") != (wanted.scope == "operator"):
        return None
    shape = draft.offer.shape
    have = _tidy(shape, json_text.loads(entry.configuration.settings_json))
    same = all(
        have.get(name, json_text.canonical(shape.member(name).get("default"))) == value
        for name, value in _tidy(shape, draft.settings).items()
    )
    return entry.configuration if same else None


def _tidy(shape: Shape, settings: dict[str, Any]) -> dict[str, str]:
    return {
        (name := shape.spelling(key)): json_text.canonical(shape.member(name).coerce(value))
        for key, value in settings.items()
    }
