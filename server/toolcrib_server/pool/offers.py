"""The toolkits that worker hosts offer, checked, since a plugin wrote their definitions."""

import hashlib
import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace

from toolcrib import ToolDefinition, ToolkitDefinition
from toolcrib._limits import MIB
from toolcrib._names import NAME_RULE, TOOL_NAME_RULE, is_name, is_tool_name
from toolcrib._schema import SchemaError, validator_for
from toolcrib._suggest import quote
from toolcrib._wire import decode_toolkit
from toolcrib.v1 import worker_pb2

log = logging.getLogger(__name__)

MAX_TOOLS = 20_000
MAX_TOOL_LIST_BYTES = 128 * MIB
_DEFAULT_MAX_CALLS = 64
_MOST_CALLS = 1024


class DefinitionError(ValueError):
    """A toolkit or a tool that cannot be offered."""


class ToolSet:
    """Tools by name. Sets that are made from each other share their definitions."""

    def __init__(self, tools: Iterable[ToolDefinition]) -> None:
        self.by_name = {tool.name: tool for tool in tools}

    @classmethod
    def checked(cls, tools: Iterable[ToolDefinition]) -> "ToolSet":
        """The set for definitions that came from a plugin. Raises `DefinitionError`."""
        found = cls(replace(tool, path="", toolkit="") for tool in tools)
        if len(found.by_name) > MAX_TOOLS:
            raise DefinitionError(f"It has more than {MAX_TOOLS:,} tools. Offer fewer.")
        for name in found.by_name:
            if not is_tool_name(name):
                raise DefinitionError(f"A tool cannot be called {quote(name)}: {TOOL_NAME_RULE}.")
        return found


@dataclass(frozen=True, eq=False, kw_only=True)
class Offer:
    """One toolkit, as one host offers it."""

    definition: ToolkitDefinition
    tools: ToolSet
    needs_settings: bool
    per_user: bool
    plugin: str
    order: int
    revision: str
    """Changes whenever the host loads the plugin's code again."""
    fingerprint: bytes
    """Equal for hosts that list the same toolkit."""
    max_calls: int
    workers: int

    @classmethod
    def from_recording(cls, toolkit: ToolkitDefinition) -> "Offer":
        """One that describes tools and that no host serves."""
        return cls(
            definition=replace(toolkit, tools=[]),
            tools=ToolSet(toolkit.tools),
            needs_settings=True,
            per_user=False,
            plugin="",
            order=0,
            revision="",
            fingerprint=b"",
            max_calls=0,
            workers=0,
        )


def offers_of(plugin: worker_pb2.Plugin) -> list[Offer]:
    """Raises `DefinitionError`."""
    return [] if plugin.error else [_offer(plugin, toolkit) for toolkit in plugin.toolkits]


def _offer(plugin: worker_pb2.Plugin, toolkit: worker_pb2.PluginToolkit) -> Offer:
    definition = decode_toolkit(toolkit.definition)
    for word in (definition.name, definition.alias or definition.name):
        if not is_name(word):
            raise DefinitionError(f"A toolkit cannot be called {quote(word)}: {NAME_RULE}.")
    try:
        needs_settings = bool(validator_for(definition.schema_json).problems({}))
    except SchemaError as error:
        raise DefinitionError(f'The settings schema of "{definition.name}": {error}.') from None
    return Offer(
        definition=replace(definition, tools=[], version=definition.version or plugin.version),
        tools=ToolSet.checked(definition.tools),
        needs_settings=needs_settings,
        per_user=toolkit.per_user,
        plugin=plugin.name,
        order=plugin.order,
        revision=plugin.revision,
        fingerprint=hashlib.sha256(toolkit.SerializeToString(deterministic=True)).digest(),
        max_calls=min(plugin.max_calls or _DEFAULT_MAX_CALLS, _MOST_CALLS),
        workers=plugin.workers or 1,
    )
