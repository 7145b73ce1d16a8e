"""What one caller sees in one session: scopes laid over each other, and how names resolve."""

import copy
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol

from toolcrib import ErrorCode, ToolkitDefinition
from toolcrib._formats.shape import Shape
from toolcrib._formats.suggest import did_you_mean, nearest, quote
from toolcrib_server.catalog.configuration import OPERATOR, UNSTORED, Configuration, Pick
from toolcrib_server.catalog.entry import Entry, Target, granted_as, present, spec_for
from toolcrib_server.catalog.scopes import Contents, Scopes
from toolcrib_server.catalog.sessions import Session, Sessions
from toolcrib_server.identity.caller import Caller, names_of
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.offers import Offer
from toolcrib_server.refusal import Refusal
from toolcrib_server.search.semantic import Embedder
from toolcrib_server.settings.patterns import Patterns


class Held(NamedTuple):
    configuration: Configuration
    only: frozenset[str] | None


class RecordedTools(NamedTuple):
    name: str
    """The configuration's."""
    operators: bool
    toolkit: ToolkitDefinition


class RecordedRuns(Protocol):
    async def exists(self, user_id: str, run_id: str) -> bool: ...

    async def tools(self, user_id: str, run_id: str) -> list[RecordedTools]: ...


class View:
    def __init__(
        self,
        caller: Caller,
        sessions: Sequence[Session],
        held: Mapping[str, Held],
        toolkits: Mapping[str, Offer],
        deferred: Patterns,
        embedder: Embedder | None,
    ) -> None:
        self.embedder = embedder
        self.caller = caller
        self.sessions = sessions
        self.held = held
        """Every configuration in view by name, usable or not."""
        self.live = self
        """In a replay, the view without the recorded tools."""
        self.recording = next((session for session in sessions if session.record), None)
        self.replaying = next((session for session in sessions if session.replay), None)
        self._by_path: dict[str, Target] = {}
        self._toolkits = toolkits
        self._deferred = deferred
        self.entries = _in_order(
            self.entry_for(configuration, toolkits[configuration.toolkit], only)
            for configuration, only in held.values()
            if not self.obstacle(configuration)
        )

    def with_recorded(self, recorded: Iterable[RecordedTools]) -> "View":
        """The view of a replay, in which tools are as they were, even if they are gone."""
        view = copy.copy(self)
        view._by_path = {}
        entries = dict(self.entries)
        for name, operators, toolkit in recorded:
            configuration = Configuration(
                name=name,
                toolkit=toolkit.name,
                plugin="",
                settings_json="{}",
                scope="operator" if operators else "session",
                scope_id="",
            )
            only = self.held[name].only if name in self.held else None
            entries[name] = self.entry_for(configuration, Offer.from_recording(toolkit), only)
        view.entries = _in_order(entries.values())
        return view

    def entry_for(
        self, configuration: Configuration, offer: Offer, only: frozenset[str] | None = None
    ) -> Entry:
        spec = spec_for(configuration, offer, self.caller)
        return Entry(configuration, offer, only, spec, self.caller.role, self._deferred)

    def __enter__(self) -> None:
        """Keep its sessions alive for the length of a call."""
        for session in self.sessions:
            session.busy += 1

    def __exit__(self, *exc_info: object) -> None:
        for session in self.sessions:
            session.busy -= 1
            session.touch()

    def toolkits(self) -> list[Offer]:
        """Those that the caller may configure, or has tools of."""
        role, in_use = self.caller.role, self._in_use
        return [
            offer
            for name, offer in self._toolkits.items()
            if role.may_configure(offer.definition) or name in in_use
        ]

    def shows(self, configuration: Configuration) -> bool:
        """Whether the caller may know of a configuration: it is their own, or of use to them."""
        if self.caller.role.admin or (configuration.scope != "operator" and configuration.stored):
            return True
        entry = self.entries.get(configuration.name)
        if entry and entry.tools.by_name:
            tools = filter(None, map(entry.tool, entry.tools.by_name))
            return any(not entry.objection(tool) for tool in tools)
        return self.caller.role.may_use(granted_as(configuration), configuration.toolkit)

    def shown_names(self) -> list[str]:
        return sorted(name for name, held in self.held.items() if self.shows(held.configuration))

    @property
    def _in_use(self) -> dict[str, str]:
        """For each toolkit that the caller has tools of, a configuration's name."""
        return {
            entry.configuration.toolkit: name
            for name, entry in self.entries.items()
            if self.shows(entry.configuration)
        }

    def settings_shape(self, toolkit: str) -> Shape:
        offer = self._toolkits.get(toolkit)
        return offer.shape if offer else Shape({})

    def describe(self, offer: Offer) -> ToolkitDefinition:
        name, role = offer.definition.name, self.caller.role
        entries = [e for e in self.entries.values() if e.configuration.toolkit == name]
        tools = (
            tool
            for tool in offer.tools.by_name.values()
            if not role.objection(tool, *names_of(offer.definition))
            or any(not entry.objection(tool) for entry in entries)
        )
        return replace(
            offer.definition,
            tools=[present(tool, name, offer) for tool in tools],
            configured=any(self.shows(entry.configuration) for entry in entries),
        )

    def targets(self) -> Iterator[Target]:
        """The tools that the caller may call."""
        return (Target(e, tool) for e in self.entries.values() for tool in e.visible_tools())

    def resolve(self, name: str) -> Target:
        """The tool that a path, an alias's path or a bare name stands for. Raises `Refusal`."""
        if (known := self._by_path.get(name)) and known.is_current:
            return known
        first, _, rest = name.partition(".")
        entry = self.entries.get(first) or self.entries.get(self._aliases.get(first, ""))
        if entry and (tool := entry.tool(rest)):
            known = self._by_path[name] = Target(entry, tool)
            return known
        matches = [Target(e, tool) for e in self.entries.values() if (tool := e.tool(name))]
        matches = [m for m in matches if not m.entry.objection(m.tool)] or matches[:1]
        chosen = [match for match in matches if _was_chosen(match.entry.configuration)] or matches
        if len(chosen) == 1:
            return chosen[0]
        if chosen:
            paths = ", ".join(quote(match.path) for match in chosen[:10])
            message = f"Several tools are called {quote(name)}. Use one of these paths: {paths}."
            raise Refusal(ErrorCode.AMBIGUOUS_TOOL, message)
        if entry and (own := entry.configuration).failure and self.shows(own):
            message = f'The tools of "{own.name}" are not known yet. {own.failure}'
            raise Refusal(ErrorCode.WORKER_UNAVAILABLE, message, retryable=True)
        raise self._unconfigured(name) or self._unknown(name)

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return {offer.definition.alias: name for name, offer in self._toolkits.items()}

    def obstacle(self, configuration: Configuration) -> str:
        """Why a configuration cannot be used, if it cannot."""
        offer = self._toolkits.get(configuration.toolkit)
        if not configuration.enabled:
            return "is switched off. Switch it on to use it"
        if offer is None:
            return f'needs the toolkit "{configuration.toolkit}", which is not loaded'
        if configuration.plugin not in ("", offer.plugin):
            return (
                f'was made for the plugin "{configuration.plugin}", and its toolkit now comes '
                f'from "{offer.plugin}". Configure it again'
            )
        return ""

    def _unconfigured(self, name: str) -> Refusal | None:
        first, dot, _ = name.partition(".")
        first = self._aliases.get(first, first) if dot else ""
        for configuration, _ in self.held.values():
            offer = self._toolkits.get(configuration.toolkit)
            meant = configuration.name == first or (offer and name in offer.tools.by_name)
            if meant and self.shows(configuration) and (obstacle := self.obstacle(configuration)):
                message = f'The configuration "{configuration.name}" {obstacle}.'
                return Refusal(ErrorCode.NOT_CONFIGURED, message)
        in_use, offers = self._in_use, {offer.definition.name: offer for offer in self.toolkits()}
        if first in offers and first not in self.entries:
            owners = [first]
        else:
            owners = [toolkit for toolkit, offer in offers.items() if name in offer.tools.by_name]
            if not owners or not in_use.keys().isdisjoint(owners):
                return None
        remedy = f"Configure the toolkit {' or '.join(map(quote, owners))} first."
        if owners[0] in in_use:
            remedy = f'Your configuration of it is called "{in_use[owners[0]]}".'
        message = f"{quote(name)} belongs to a toolkit that is not configured here. {remedy}"
        return Refusal(ErrorCode.NOT_CONFIGURED, message)

    def _unknown(self, name: str) -> Refusal:
        targets = list(self.targets())
        paths = {target.tool.name: target.path for target in reversed(targets)}
        bare = None if "." in name else nearest(name, paths)
        hint = did_you_mean(paths[bare] if bare else name, [target.path for target in targets])
        return Refusal(
            ErrorCode.UNKNOWN_TOOL,
            f"No tool {quote(name)}.{hint or ' List the tools to see what there is.'}",
        )


def _in_order(entries: Iterable[Entry]) -> dict[str, Entry]:
    ordered = sorted(entries, key=lambda entry: (entry.offer.order, entry.configuration.name))
    return {entry.configuration.name: entry for entry in ordered}


def _was_chosen(configuration: Configuration) -> bool:
    """Whether somebody configured it, rather than its toolkit needing no settings."""
    return configuration.stored or configuration.scope == "operator"


_MAX_VIEWS = 20_000
_ID_OF = operator.attrgetter("id")


class Views:
    def __init__(
        self,
        hosts: Hosts,
        scopes: Scopes,
        sessions: Sessions,
        recordings: RecordedRuns,
        deferred: Sequence[str],
        embedder: Embedder | None,
    ) -> None:
        self._embedder = embedder
        self.from_file: dict[str, Configuration] = {}
        """The operator's configurations from toolcrib.yaml."""
        self._hosts = hosts
        self._scopes = scopes
        self._sessions = sessions
        self._recordings = recordings
        self._deferred = Patterns(deferred)
        self._known: dict[tuple[str, str], tuple[tuple[object, ...], View]] = {}

    async def of(self, caller: Caller, session_id: str = "") -> View:
        """Raises `SessionExpiredError`."""
        cache = self._scopes.cache
        chain = await self._sessions.chain(caller, session_id) if session_id else []
        owners = [OPERATOR, caller.id, *map(_ID_OF, chain)]
        layers = cache.held(owners) or [await cache.get(owner) for owner in owners]
        # None of these is ever changed in place, so the same objects make the same view.
        basis = (self._hosts.toolkits, self.from_file, caller.role, *layers, *chain)
        known = self._known.get((caller.id, session_id))
        if known and all(map(operator.is_, known[0], basis)):
            return known[1]
        held = self._overlay(caller, chain, layers)
        view = View(caller, chain, held, self._hosts.toolkits, self._deferred, self._embedder)
        if view.replaying and (run_id := view.replaying.replay):
            view = view.with_recorded(await self._recordings.tools(caller.id, run_id))
        if len(self._known) >= _MAX_VIEWS:
            del self._known[next(iter(self._known))]
        self._known[caller.id, session_id] = basis, view
        return view

    def replace_file(
        self, configurations: dict[str, Configuration], deferred: Sequence[str]
    ) -> None:
        self.from_file, self._deferred = configurations, Patterns(deferred)
        self._known.clear()

    async def sweep(self) -> None:
        """Drop views of scopes that are no longer cached, and with them the settings they hold."""
        cached = self._scopes.cache.entries
        for user_id, session_id in list(self._known):
            if (session_id or user_id) not in cached:
                del self._known[user_id, session_id]

    def _overlay(
        self, caller: Caller, chain: Sequence[Session], layers: Sequence[Contents]
    ) -> dict[str, Held]:
        operators, saved, *temporary = layers
        held = {
            name: Held(item, None)
            for layer in (self._implicit(caller), saved, operators, self.from_file)
            for name, item in layer.items()
            if isinstance(item, Configuration)
        }
        for session, contents in reversed(list(zip(chain, temporary, strict=True))):
            outer = held
            always = {n: h for n, h in outer.items() if h.configuration.scope == "operator"}
            held = dict(always if session.isolated else outer)
            for name, item in contents.items():
                if isinstance(item, Pick) and name in outer:
                    configuration, only = outer[name]
                    if item.only is not None:
                        only = item.only if only is None else only & item.only
                    held[name] = Held(configuration, only)
                elif isinstance(item, Configuration) and name not in always:
                    held[name] = Held(item, item.only)
        return held

    def _implicit(self, caller: Caller) -> Contents:
        return {
            name: Configuration(
                name=name,
                toolkit=name,
                plugin=offer.plugin,
                settings_json="{}",
                scope="user",
                scope_id=caller.id,
                user_id=caller.id,
                revision="",
                home=UNSTORED + name,
                stored=False,
                on_learnt=self._scopes.learn,
            )
            for name, offer in self._hosts.toolkits.items()
            if not offer.needs_settings
        }
