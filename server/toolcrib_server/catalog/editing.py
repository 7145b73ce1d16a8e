"""Making, changing and removing configurations: check in a new worker, switch, drain the old."""

import contextlib
import secrets
from dataclasses import dataclass, field, replace
from typing import Any

from toolcrib import (
    ConfigurationInfo,
    ConfigureResult,
    InvalidRequestError,
    NotFoundError,
    PermissionDeniedError,
    UnavailableError,
)
from toolcrib._formats import json_text
from toolcrib._formats.shape import Shape
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._protocol.models import Scope
from toolcrib._protocol.names import LIBRARY_TOOLS
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.catalog.configuration import Configuration, new_revision
from toolcrib_server.catalog.drafts import (
    Draft,
    Drafts,
    Rejected,
    parse_settings,
    patched,
    split_secrets,
)
from toolcrib_server.catalog.entry import spec_for
from toolcrib_server.catalog.scopes import Scopes
from toolcrib_server.catalog.view import View, Views
from toolcrib_server.identity.caller import Caller, require_admin
from toolcrib_server.pool.failures import WorkerFailure
from toolcrib_server.pool.pool import Pool
from toolcrib_server.pool.spec import WorkerSpec
from toolcrib_server.store.database import Store

RETIRED_TOPIC = "retired"


class Retirer:
    """Drains, on every replica, the workers of a configuration that has changed or gone.

    One that stayed would keep a removed secret in use, and would report its old tools.
    """

    def __init__(self, store: Store, pool: Pool) -> None:
        self._store = store
        self._pool = pool
        self._id = secrets.token_hex(8)
        store.changes.listen(RETIRED_TOPIC, self._heard)

    async def retire(self, old: Configuration, *, but: WorkerSpec | None = None) -> None:
        """An operator's configuration may have a worker for each caller, and all of them go."""
        digest = self._digest(old.home, old.settings_json)
        self._drain(old.user_id, old.toolkit, digest, but)
        key = f"{self._id}/{old.user_id}/{old.toolkit}/{digest}"
        with contextlib.suppress(UnavailableError):  # The others' workers then end when idle.
            await self._store.write(lambda t: t.changed(RETIRED_TOPIC, key), durable=False)

    def _heard(self, key: str) -> None:
        sender, user_id, toolkit, digest = key.split("/")
        if sender != self._id:
            self._drain(user_id, toolkit, digest)

    def _drain(
        self, user_id: str, toolkit: str, digest: str, but: WorkerSpec | None = None
    ) -> None:
        for group in list(self._pool.groups):
            spec = group.spec
            alike = spec.toolkit == toolkit and user_id in ("", spec.owner_id)
            if alike and spec != but and self._digest(spec.home, spec.settings_json) == digest:
                self._pool.retire(group)

    def _digest(self, home: str, settings_json: str) -> str:
        return self._store.sealer.fingerprint(f"{home}\n{settings_json}".encode())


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


def list_configurations(view: View) -> list[ConfigurationInfo]:
    return [_describe(view, view.held[name].configuration) for name in view.shown_names()]


def _describe(view: View, configuration: Configuration) -> ConfigurationInfo:
    operators = configuration.scope == "operator"
    own = not operators or view.caller.role.admin
    settings = json_text.loads(configuration.settings_json) if own else {}
    public, secrets = split_secrets(view.settings_shape(configuration.toolkit), settings)
    obstacle, entry = view.obstacle(configuration), view.entries.get(configuration.name)
    return ConfigurationInfo(
        name=configuration.name,
        toolkit=configuration.toolkit,
        scope=configuration.scope,
        enabled=configuration.enabled,
        config_json=json_text.dumps(public),
        secrets=[".".join(path) for path in secrets],
        editable=own and (configuration.stored or not operators),
        problem=f"It {obstacle}." if obstacle else configuration.failure,
        tool_count=sum(1 for _ in entry.visible_tools()) if entry else 0,
    )


class Editor:
    def __init__(
        self,
        views: Views,
        drafts: Drafts,
        scopes: Scopes,
        pool: Pool,
        retirer: Retirer,
        audit: AuditLog,
    ) -> None:
        self._audit = audit
        self._views = views
        self._drafts = drafts
        self._scopes = scopes
        self._pool = pool
        self._retirer = retirer

    async def update(
        self, caller: Caller, session_id: str, name: str, changes_json: str, enabled: bool | None
    ) -> ConfigureResult:
        view = await self._views.of(caller, session_id)
        if (old := _editable(view, name)) is None:
            raise _not_found(view, name)
        new = replace(old, stored=True, revision=new_revision())
        warnings: list[str] = []
        try:
            if changes := parse_settings(changes_json):
                new, warnings = await self._with_changes(view, old, changes)
        except Rejected as error:
            return error.as_result(name, old.scope)
        new.enabled = old.enabled if enabled is None else enabled
        await self._scopes.save(new, in_place_of=old)
        if not new.enabled or new.settings_json != old.settings_json:
            await self._retirer.retire(old)
        state = "changed" if enabled is None else f"switched {'on' if enabled else 'off'}"
        if enabled is not None:
            self._audit.note(caller, "configure", name, detail=state)
        return ConfigureResult(
            status="ok",
            message=" ".join([f'"{name}" is {state}.', *warnings]),
            name=name,
            scope=new.scope,
            warnings=warnings,
            changed=True,
        )

    async def refresh(self, caller: Caller, session_id: str, name: str) -> ConfigureResult:
        view = (await self._views.of(caller, session_id)).live
        if name not in view.held:
            raise _not_found(view, name)
        known = view.held[name].configuration
        if known.scope == "operator":
            require_admin(caller, "refresh the operator's configurations")
        if obstacle := view.obstacle(known):
            raise InvalidRequestError(f'"{name}" {obstacle}.')
        entry = view.entries[name]
        if objection := entry.lost_permission:
            raise PermissionDeniedError(f'The role "{caller.role.name}" {objection}.')
        before, group = known.changes, self._pool.group(entry.spec)
        group.follow(known)
        try:
            worker = await group.renew()
        except WorkerFailure as failure:
            message = f'"{name}" keeps the tools that it had. {failure.message}'
            self._audit.note(caller, "configure", name, outcome="REJECTED", detail=message)
            message += failure.output(admin=caller.role.admin)
            return Rejected(message, failure.problems).as_result(name, known.scope)
        await self._retirer.retire(known, but=group.spec)
        self._audit.note(caller, "configure", name, detail="refreshed")
        count = sum(not tool.startswith(LIBRARY_TOOLS) for tool in worker.tools.by_name)
        done = f'"{name}" is refreshed, and has {count:,} tool{"" if count == 1 else "s"}.'
        return ConfigureResult(
            status="ok",
            message=" ".join([done, *worker.warnings]),
            name=name,
            scope=known.scope,
            warnings=worker.warnings,
            changed=known.changes != before,
        )

    async def remove(self, caller: Caller, session_id: str, name: str) -> bool:
        old = _editable(await self._views.of(caller, session_id), name)
        if old is None or not old.stored:
            return False
        await self._scopes.remove(old)
        await self._retirer.retire(old)
        self._audit.note(caller, "configure", name, detail="removed")
        return True

    async def _with_changes(
        self, view: View, old: Configuration, changes: dict[str, object]
    ) -> tuple[Configuration, list[str]]:
        if obstacle := view.obstacle(replace(old, enabled=True)):
            raise Rejected(f'"{old.name}" {obstacle}.')  # Its secrets are for one plugin alone.
        shape = view.settings_shape(old.toolkit)
        settings = json_text.dumps(patched(shape, json_text.loads(old.settings_json), changes))
        draft = self._drafts.make(view, old.toolkit, old.name, settings, old.scope, old.scope_id)
        draft.configuration.only = old.only
        if not old.stored:
            draft.configuration.home = old.home
        return draft.configuration, await self._drafts.prove(view, draft)


def _not_found(view: View, name: str) -> NotFoundError:
    hint = did_you_mean(name, view.shown_names()) or " Configure a toolkit first."
    return NotFoundError(f"You have no configuration {quote(name)}.{hint}")


def _editable(view: View, name: str) -> Configuration | None:
    configuration = view.held[name].configuration if name in view.held else None
    if configuration and configuration.scope == "operator":
        require_admin(view.caller, "change the operator's configurations")
        if not configuration.stored:
            raise InvalidRequestError(f'"{name}" comes from toolcrib.yaml. Change it there.')
    return configuration
