"""What one caller sees in one session, and how a tool's name is resolved there."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from toolcrib import ErrorCode, ToolkitDefinition
from toolcrib._formats.shape import Shape
from toolcrib._formats.suggest import did_you_mean, nearest, quote
from toolcrib_server.catalog.configuration import Configuration
from toolcrib_server.catalog.entry import Entry, Target, judged_as, present, spec_for
from toolcrib_server.replay.recordings import RecordedTools
from toolcrib_server.catalog.sessions import Session
from toolcrib_server.identity.caller import Caller, names_of
from toolcrib_server.settings.patterns import Patterns
from toolcrib_server.pool.offers import Offer
from toolcrib_server.refusal import Refusal


class Held(NamedTuple):
    configuration: Configuration
    only: frozenset[str] | None


class View:
    def __init__(
        self,
        caller: Caller,
        sessions: Sequence[Session],
        held: Mapping[str, Held],
        toolkits: Mapping[str, Offer],
        deferred: Patterns,
    ) -> None:
        self.caller = caller
        self.sessions = sessions
        self.held = held
        """Every configuration in view by name, usable or not."""
        self.live = self
        """In a replay, the view without the recorded tools."""
        self.recording = next((session for session in sessions if session.record), None)
        self.replaying = next((session for session in sessions if session.replay), None)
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
            return any(True for _ in entry.visible_tools())
        return self.caller.role.may_use(judged_as(configuration), configuration.toolkit)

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
        first, _, rest = name.partition(".")
        entry = self.entries.get(first) or self.entries.get(self._aliases.get(first, ""))
        if entry and (tool := entry.tool(rest)):
            return Target(entry, tool)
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
        in_use = self._in_use
        for offer in self.toolkits():
            toolkit = offer.definition.name
            by_path = toolkit == first and first not in self.entries
            if by_path or (name in offer.tools.by_name and toolkit not in in_use):
                remedy = f'Configure the toolkit "{toolkit}" first.'
                if toolkit in in_use:
                    remedy = f'Your configuration of it is called "{in_use[toolkit]}".'
                message = (
                    f"{quote(name)} belongs to a toolkit that is not configured here. {remedy}"
                )
                return Refusal(ErrorCode.NOT_CONFIGURED, message)
        return None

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
