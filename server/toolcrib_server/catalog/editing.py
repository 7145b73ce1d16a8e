"""Listing, changing and removing configurations that exist."""

from dataclasses import replace

from toolcrib import (
    ConfigurationInfo,
    ConfigureResult,
    InvalidRequestError,
    NotFoundError,
    PermissionDeniedError,
)
from toolcrib._formats import json_text
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.catalog.configuration import Configuration, new_revision
from toolcrib_server.catalog.drafts import Drafts, Rejected, parse_settings
from toolcrib_server.catalog.retiring import Retirer
from toolcrib_server.catalog.scopes import Scopes
from toolcrib_server.catalog.secrets import patched, split_secrets
from toolcrib_server.catalog.view import View
from toolcrib_server.catalog.views import Views
from toolcrib_server.identity.caller import Caller, require_admin
from toolcrib_server.pool.failures import WorkerFailure
from toolcrib_server.pool.pool import Pool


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
        if objection := entry.outlived_its_right:
            raise PermissionDeniedError(f'The role "{caller.role.name}" {objection}.')
        before, slot = known.changes, self._pool.group(entry.spec)
        slot.follow(known)
        try:
            worker = await slot.renew()
        except WorkerFailure as failure:
            message = f'"{name}" keeps the tools that it had. {failure.message}'
            self._audit.note(caller, "configure", name, outcome="REJECTED", detail=message)
            message += failure.output(admin=caller.role.admin)
            return Rejected(message, failure.problems).as_result(name, known.scope)
        await self._retirer.retire(known, but=slot.spec)
        self._audit.note(caller, "configure", name, detail="refreshed")
        count = len(worker.tools.by_name)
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
