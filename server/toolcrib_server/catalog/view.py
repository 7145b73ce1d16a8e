"""What one caller sees in one session, and how a tool's name is resolved there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from toolcrib import ErrorCode, ToolDefinition, ToolkitDefinition
from toolcrib._shape import Shape
from toolcrib._suggest import did_you_mean, nearest, quote
from toolcrib_server.access.caller import Caller
from toolcrib_server.catalog.configuration import Configuration
from toolcrib_server.catalog.sessions import Session
from toolcrib_server.pool.offers import Offer, ToolSet
from toolcrib_server.pool.worker import WorkerSpec
from toolcrib_server.refusal import Refusal


def spec_for(configuration: Configuration, offer: Offer, caller: Caller) -> WorkerSpec:
    operators = configuration.scope == "operator"
    shared = operators and not offer.per_user
    return WorkerSpec(
        "" if shared else caller.id,
        "" if shared else caller.name,
        configuration.toolkit,
        offer.plugin,
        configuration.settings_json,
        operators or caller.role.admin,
    )


def present(tool: ToolDefinition, name: str, offer: Offer) -> ToolDefinition:
    """A tool as callers see it in the configuration called `name`."""
    toolkit = offer.definition
    return replace(
        tool,
        path=f"{name}.{tool.name}",
        toolkit=toolkit.name,
        tags=list(dict.fromkeys([*tool.tags, *toolkit.tags])),
        version=tool.version or toolkit.version,
    )


@dataclass(frozen=True)
class Entry:
    """A usable configuration in a view."""

    configuration: Configuration
    offer: Offer
    only: frozenset[str] | None
    spec: WorkerSpec

    @property
    def tools(self) -> ToolSet:
        return self.configuration.tools(self.offer)

    def tool(self, name: str) -> ToolDefinition | None:
        return self.tools.by_name.get(name) if self.only is None or name in self.only else None


class Target(NamedTuple):
    """One tool of one configuration."""

    entry: Entry
    tool: ToolDefinition

    @property
    def path(self) -> str:
        return f"{self.entry.configuration.name}.{self.tool.name}"

    @property
    def definition(self) -> ToolDefinition:
        return present(self.tool, self.entry.configuration.name, self.entry.offer)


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
    ) -> None:
        self.caller = caller
        self.sessions = sessions
        self.held = held
        """Every configuration in view by name, usable or not."""
        self._toolkits = toolkits
        entries = []
        for configuration, only in held.values():
            if not self.obstacle(configuration):
                offer = toolkits[configuration.toolkit]
                entries.append(
                    Entry(configuration, offer, only, spec_for(configuration, offer, caller))
                )
        entries.sort(key=lambda entry: (entry.offer.order, entry.configuration.name))
        self.entries = {entry.configuration.name: entry for entry in entries}

    def __enter__(self) -> None:
        """Keep its sessions alive for the length of a call."""
        for session in self.sessions:
            session.busy += 1

    def __exit__(self, *exc_info: object) -> None:
        for session in self.sessions:
            session.busy -= 1
            session.touch()

    def toolkits(self) -> list[Offer]:
        return list(self._toolkits.values())

    def settings_shape(self, toolkit: str) -> Shape:
        offer = self._toolkits.get(toolkit)
        return Shape(offer.definition.schema if offer else {})

    def describe(self, offer: Offer) -> ToolkitDefinition:
        name = offer.definition.name
        return replace(
            offer.definition,
            tools=[present(tool, name, offer) for tool in offer.tools.by_name.values()],
            configured=any(e.configuration.toolkit == name for e in self.entries.values()),
        )

    def targets(self) -> Iterator[Target]:
        for entry in self.entries.values():
            for tool in entry.tools.by_name.values():
                if entry.only is None or tool.name in entry.only:
                    yield Target(entry, tool)

    def resolve(self, name: str) -> Target:
        """The tool that a path, an alias's path or a bare name stands for. Raises `Refusal`."""
        first, _, rest = name.partition(".")
        entry = self.entries.get(first) or self.entries.get(self._aliases.get(first, ""))
        if entry and (tool := entry.tool(rest)):
            return Target(entry, tool)
        matches = [Target(e, tool) for e in self.entries.values() if (tool := e.tool(name))]
        chosen = [match for match in matches if _was_chosen(match.entry.configuration)] or matches
        if len(chosen) == 1:
            return chosen[0]
        if chosen:
            paths = ", ".join(quote(match.path) for match in chosen[:10])
            message = f"Several tools are called {quote(name)}. Use one of these paths: {paths}."
            raise Refusal(ErrorCode.AMBIGUOUS_TOOL, message)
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
            if meant and (obstacle := self.obstacle(configuration)):
                message = f'The configuration "{configuration.name}" {obstacle}.'
                return Refusal(ErrorCode.NOT_CONFIGURED, message)
        in_use = {entry.configuration.toolkit: key for key, entry in self.entries.items()}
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


def _was_chosen(configuration: Configuration) -> bool:
    """Whether somebody configured it, rather than its toolkit needing no settings."""
    return configuration.stored or configuration.scope == "operator"
