"""A configuration as one caller may use it, and one tool of it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from toolcrib import ToolDefinition
from toolcrib._formats.bindings import bound_parameters, without_bound
from toolcrib._formats.schema import SchemaError, validator_for
from toolcrib._protocol.names import LIBRARY_TOOLS
from toolcrib_server.catalog.configuration import Configuration
from toolcrib_server.identity.caller import Caller, Role, Rule, is_operator_only, names_of
from toolcrib_server.identity.redaction import Redactor
from toolcrib_server.pool.offers import Offer, ToolSet
from toolcrib_server.pool.spec import WorkerSpec
from toolcrib_server.settings.patterns import Patterns


def spec_for(configuration: Configuration, offer: Offer, caller: Caller) -> WorkerSpec:
    operators = configuration.scope == "operator"
    per_user = offer.is_per_user(configuration.settings_json) or configuration.sign_in
    shared = operators and not per_user
    role = caller.role.settings
    trusted = operators or caller.role.is_trusted_with(configuration.toolkit)
    return WorkerSpec(
        "" if shared else caller.id,
        "" if shared else caller.name,
        configuration.home,
        configuration.toolkit,
        offer.plugin,
        configuration.settings_json,
        trusted,
        () if trusted else tuple(role.hosts),
        trusted or role.public_hosts,
    )


def granted_as(configuration: Configuration) -> str:
    """The first segment that a role's patterns grant by. A caller cannot pick it."""
    return configuration.name if configuration.scope == "operator" else configuration.toolkit


def present(tool: ToolDefinition, name: str, offer: Offer) -> ToolDefinition:
    """A tool as callers see it in the configuration called `name`."""
    toolkit = offer.definition
    return replace(
        tool,
        path=f"{name}.{tool.name}",
        input_schema_json=without_bound(tool.input_schema_json),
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
    role: Role
    deferred: Patterns

    @property
    def tools(self) -> ToolSet:
        return self.configuration.tools(self.offer)

    def tool(self, name: str) -> ToolDefinition | None:
        return self.tools.by_name.get(name) if self.only is None or name in self.only else None

    def objection(self, tool: ToolDefinition) -> str:
        """Why the role may not call one of its tools, if it may not."""
        return self.role.objection(tool, *self._names) or self.lost_permission

    def rules_for(self, tool: ToolDefinition) -> list[Rule]:
        return [rule for rule in self.role.rules if rule.is_about(tool.name, *self._names)]

    @cached_property
    def _names(self) -> tuple[str, ...]:
        own = self.configuration
        return tuple(dict.fromkeys([granted_as(own), own.name, *names_of(self.offer.definition)]))

    @cached_property
    def lost_permission(self) -> str:
        """Settings that were saved under another role give no more than the present one could."""
        own = self.configuration
        chosen = own.settings_json != "{}" or is_operator_only(self.offer.definition)
        if (
            chosen
            and own.scope != "operator"
            and not self.role.may_configure(self.offer.definition)
        ):
            return f'may not configure "{own.toolkit}"'
        return ""

    def visible_tools(self) -> Iterator[ToolDefinition]:
        for tool in self.tools.by_name.values():
            if (self.only is None or tool.name in self.only) and self.shows(tool):
                yield tool

    def shows(self, tool: ToolDefinition) -> bool:
        return not (tool.name.startswith(LIBRARY_TOOLS) or self.objection(tool))

    @cached_property
    def redact(self) -> Redactor:
        return Redactor.for_settings(self.offer.shape, self.spec.settings_json)


class Target:
    """One tool of one configuration, and what follows from those for the caller's role."""

    def __init__(self, entry: Entry, tool: ToolDefinition) -> None:
        self.entry = entry
        self.tool = tool
        self._basis = entry.configuration.changes, entry.role.settings

    @property
    def is_current(self) -> bool:
        """Whether the tools and the role are as they were. Both change in place."""
        changes, role = self._basis
        return changes is self.entry.configuration.changes and role is self.entry.role.settings

    @cached_property
    def objection(self) -> str:
        return self.entry.objection(self.tool)

    @cached_property
    def rules(self) -> list[Rule]:
        return self.entry.rules_for(self.tool)

    @cached_property
    def bound(self) -> dict[str, dict[str, Any]]:
        return bound_parameters(self.tool.input_schema_json)

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What rules know as `tool`."""
        tool = self.definition
        names = ("path", "name", "toolkit", "side_effects", "destructive", "tags")
        return {name: getattr(tool, name) for name in names}

    @cached_property
    def backtracks(self) -> bool:
        """Whether checking its arguments may take time that their size does not bound."""
        with contextlib.suppress(SchemaError):
            return validator_for(self.tool.input_schema_json).backtracks
        return False

    @cached_property
    def path(self) -> str:
        return f"{self.entry.configuration.name}.{self.tool.name}"

    @property
    def granted_path(self) -> str:
        return f"{granted_as(self.entry.configuration)}.{self.tool.name}"

    @property
    def deferred(self) -> bool:
        """Whether plain lists leave it out. One that was picked by name is always listed."""
        entry = self.entry
        if entry.only is not None:
            return False
        return self.tool.deferred or (bool(entry.deferred) and entry.deferred.match(self.path))

    @property
    def definition(self) -> ToolDefinition:
        definition = present(self.tool, self.entry.configuration.name, self.entry.offer)
        deferred = self.deferred
        return (
            definition if deferred == self.tool.deferred else replace(definition, deferred=deferred)
        )
