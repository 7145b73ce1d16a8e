"""From what a caller asks for to a configuration that a worker has accepted."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from toolcrib import ConfigureResult, Problem
from toolcrib._formats import json_text
from toolcrib._formats.shape import Shape
from toolcrib._formats.suggest import did_you_mean, quote
from toolcrib._protocol.limits import MIB, describe_size, utf8_size
from toolcrib._protocol.models import Scope
from toolcrib._protocol.names import NAME_RULE, is_name
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.audit.masking import mask
from toolcrib_server.catalog.configuration import OPERATOR, Configuration, ToolChanges
from toolcrib_server.catalog.entry import spec_for
from toolcrib_server.catalog.homes import Homes
from toolcrib_server.catalog.scopes import Scopes
from toolcrib_server.catalog.view import View
from toolcrib_server.identity.redaction import MASK, secrets_in
from toolcrib_server.pool.failures import WorkerFailure
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.offers import Offer
from toolcrib_server.pool.pool import Pool
from toolcrib_server.settings.providers import ProviderSettings

MAX_SETTINGS_BYTES = MIB
_MAX_SECRET_LINES = 1000
"""Each is looked for in every call's arguments, and in all that the worker says."""


class Rejected(Exception):
    """Settings, or a name for them, that cannot be used."""

    def __init__(self, message: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems)

    def as_result(self, name: str, scope: Scope) -> ConfigureResult:
        return ConfigureResult(
            status="error", message=str(self), name=name, scope=scope, problems=self.problems
        )


@dataclass(frozen=True)
class Draft:
    configuration: Configuration
    offer: Offer
    settings: dict[str, Any]


def find_toolkit(offers: Collection[Offer], name: str) -> Offer:
    known = {offer.definition.name: offer for offer in offers}
    aliases = {offer.definition.alias: offer for offer in offers if offer.definition.alias}
    if offer := known.get(name) or aliases.get(name):
        return offer
    hint = did_you_mean(name, known | aliases) or f" There are: {', '.join(list(known)[:30])}."
    raise Rejected(f"No toolkit {quote(name)}.{hint}")


def check_name(hosts: Hosts, name: str, toolkit: str) -> None:
    if not is_name(name):
        raise Rejected(f"A configuration cannot be called {quote(name)}: {NAME_RULE}.")
    if name != toolkit and hosts.toolkit(name):
        raise Rejected(f'The name "{name}" is reserved for a toolkit. Choose another.')


def parse_settings(text: str) -> dict[str, Any]:
    if utf8_size(text) > MAX_SETTINGS_BYTES:
        raise Rejected(f"Settings may take {describe_size(MAX_SETTINGS_BYTES)} at most.")
    try:
        return json_text.parse_object(json_text.check_count(text))
    except json_text.JsonError as error:
        raise Rejected(f"The settings are not valid JSON: {error}.") from None


class Drafts:
    def __init__(
        self,
        hosts: Hosts,
        pool: Pool,
        scopes: Scopes,
        homes: Homes,
        audit: AuditLog,
        providers: Mapping[str, ProviderSettings],
    ) -> None:
        self._providers = providers
        self._audit = audit
        self._hosts = hosts
        self._pool = pool
        self._scopes = scopes
        self._homes = homes

    def make(
        self, view: View, toolkit: str, name: str, config_json: str, scope: Scope, session_id: str
    ) -> Draft:
        """Check all that needs no worker. Raises `Rejected`."""
        try:
            return self._make(view, toolkit, name, config_json, scope, session_id)
        except Rejected as error:
            self._note(view, name or toolkit, session_id, outcome="REJECTED", detail=str(error))
            raise

    def _make(
        self, view: View, toolkit: str, name: str, config_json: str, scope: Scope, session_id: str
    ) -> Draft:
        offer = self._hosts.toolkit(toolkit) or find_toolkit(view.toolkits(), toolkit)
        toolkit = offer.definition.name
        if not (role := view.caller.role).may_configure(offer.definition):
            raise Rejected(f'The role "{role.name}" may not configure "{toolkit}". Ask an admin.')
        name = toolkit if name in ("", offer.definition.alias) else name
        check_name(self._hosts, name, toolkit)
        taken = view.held[name].configuration if name in view.held else None
        if taken and taken.scope == "operator" and not (scope == "operator" and taken.stored):
            raise Rejected(f'The name "{name}" is the operator\'s. Give yours another name.')
        settings = parse_settings(config_json)
        secrets = secrets_in(offer.shape, settings)
        if sum(len(secret.splitlines()) for secret in secrets) > _MAX_SECRET_LINES:
            raise Rejected(f"Settings may hold {_MAX_SECRET_LINES:,} lines of secrets. Give fewer.")
        scope_ids = {"operator": OPERATOR, "user": view.caller.id, "session": session_id}
        configuration = Configuration(
            name=name,
            toolkit=toolkit,
            plugin=offer.plugin,
            settings_json=json_text.canonical(settings),
            scope=scope,
            scope_id=scope_ids[scope],
            user_id="" if scope == "operator" else view.caller.id,
            on_learnt=self._scopes.learn,
        )
        configuration.home = self._homes.choose(configuration, offer, taken)
        for provider in sorted(offer.providers_named_in(configuration.settings_json)):
            if why := token_objection(self._providers, provider, configuration, admin=role.admin):
                raise Rejected(why)
        if configuration.sign_in and not role.admin:  # The gateway itself goes where it points.
            raise Rejected("Only an admin may add a source with `auth.type: oauth`. Ask one.")
        if configuration.sign_in and name in self._providers:
            raise Rejected(
                f'"{name}" is a provider. Name the source otherwise, or use `auth.provider`.'
            )
        return Draft(configuration, offer, settings)

    async def prove(self, view: View, draft: Draft, *, for_replay: bool = False) -> list[str]:
        """Have a worker accept the settings, and return its warnings. Raises `Rejected`."""
        new = draft.configuration
        public, secrets = split_secrets(view.settings_shape(new.toolkit), draft.settings)
        shown = mask(json_text.dumps(public | {".".join(path): MASK for path in secrets})).text
        about = f"{new.toolkit}, in the {new.scope}'s scope"
        run_id = new.scope_id if new.scope == "session" else ""
        if for_replay or (view.replaying and new.scope == "session"):
            self._note(view, new.name, run_id, detail=f"{about}, for a replay", arguments=shown)
            return []  # A replay must work with its upstreams switched off.
        slot = self._pool.group(spec_for(new, draft.offer, view.caller))
        used_by, slot.configuration = slot.configuration, new.name
        old = view.held[new.name].configuration if new.name in view.held else None
        try:
            # Whoever gives the same settings again has changed what they name, such as a file.
            worker = await (slot.renew() if old and old.home == new.home else slot.check())
        except WorkerFailure as failure:
            slot.configuration = used_by  # Settings that were never saved are no configuration.
            detail = f"{about}: {failure.message}"
            self._note(view, new.name, run_id, outcome="REJECTED", detail=detail, arguments=shown)
            message = failure.message + failure.output(admin=view.caller.role.admin)
            raise Rejected(message, failure.problems) from None
        self._note(view, new.name, run_id, detail=about, arguments=shown)
        new.changes = ToolChanges.between(draft.offer.tools, worker.tools)
        return worker.warnings

    def _note(self, view: View, name: str, session: str, **facts: str) -> None:
        self._audit.note(
            view.caller, "configure", name, run_id=session, session_id=session, **facts
        )


def unknown_provider(providers: Mapping[str, object], name: str) -> str:
    hint = did_you_mean(name, providers)
    remedy = hint or " The operator adds one under `providers` in toolcrib.yaml."
    return f"No provider {quote(name)}.{remedy}"


def token_objection(
    providers: Mapping[str, ProviderSettings], name: str, own: Configuration, *, admin: bool
) -> str:
    """Why a configuration that declares a provider may not have its tokens, if it may not."""
    if (provider := providers.get(name)) is None:
        return unknown_provider(providers, name)
    operators = own.scope == "operator"
    if not provider.admits(own.toolkit, own.name if operators else ""):
        return (
            f'"{own.name}" may not have tokens of the provider "{name}". The operator can '
            "list it under that provider's `toolkits` or `configurations` in toolcrib.yaml."
        )
    trusted = operators or admin or own.settings_json == "{}"
    if not trusted and own.toolkit not in provider.user_settings:
        return (
            f'"{own.name}" may not have tokens of the provider "{name}", since a user chose its '
            "settings, which could send them anywhere. The operator can configure it for everyone, "
            f'or list "{own.toolkit}" under that provider\'s `user_settings` in toolcrib.yaml.'
        )
    return ""


Path = tuple[str, ...]


def split_secrets(shape: Shape, settings: dict[str, Any]) -> tuple[dict[str, Any], list[Path]]:
    """The settings without their secrets, and where those were.

    What the schema does not know counts as secret: it may be a password that an upgrade renamed.
    """
    public: dict[str, Any] = {}
    hidden: list[Path] = []
    for key, value in settings.items():
        name = shape.spelling(key)
        member = shape.member(name)
        known = name in shape.properties or shape.get("additionalProperties")
        if known and isinstance(value, dict) and not member.get("writeOnly"):
            public[name], inner = split_secrets(member, value)
            hidden += [(name, *path) for path in inner]
        elif value is None or (known and next(secrets_in(member, value), None) is None):
            public[name] = value
        else:
            hidden.append((name,))
    return public, hidden


def patched(shape: Shape, settings: Any, patch: Any) -> Any:
    """A JSON merge patch, in which a setting matches under any of its spellings."""
    if not isinstance(patch, dict):
        return patch
    members = settings if isinstance(settings, dict) else {}
    merged = {shape.spelling(key): value for key, value in members.items()}
    for key, value in patch.items():
        name = shape.spelling(key)
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = patched(shape.member(name), merged.get(name), value)
    return merged


def has(settings: Any, path: Path) -> bool:
    for step in path:
        if not isinstance(settings, dict) or step not in settings:
            return False
        settings = settings[step]
    return True
