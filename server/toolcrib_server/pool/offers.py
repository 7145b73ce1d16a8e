"""The toolkits that worker hosts offer, checked, since a plugin wrote their definitions."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from toolcrib import ToolDefinition, ToolkitDefinition
from toolcrib._formats import json_text
from toolcrib._formats.schema import SchemaError, validator_for
from toolcrib._formats.shape import Shape
from toolcrib._formats.suggest import quote
from toolcrib._protocol.limits import MIB
from toolcrib._protocol.names import (
    NAME_RULE,
    SCOPE_RULE,
    TOOL_NAME_RULE,
    is_name,
    is_scope,
    is_tool_name,
)
from toolcrib._protocol.wire import decode_tool, decode_toolkit
from toolcrib.v1 import worker_pb2
from toolcrib_server.identity.caller import is_operator_only
from toolcrib_server.pool.failures import ProtocolError
from toolcrib_server.settings.patterns import Patterns, check_path_pattern

MAX_TOOLS = 20_000
MAX_TOOL_LIST_BYTES = 128 * MIB
MAX_SCOPES = 200
MAX_CALL_PATTERNS = 200
_DEFAULT_MAX_CALLS = 64
_DEFAULT_RESERVE = 16
_MOST_CALLS = 1024


class DefinitionError(ValueError):
    """A toolkit or a tool that cannot be offered."""


class ToolSet:
    """Tools by name. Sets that are made from each other share their definitions."""

    def __init__(self, tools: Iterable[ToolDefinition]) -> None:
        self.by_name = {tool.name: tool for tool in tools}
        self.completed_by = ""
        """If the set may lack tools, the read tool that has its worker list them all."""

    @classmethod
    def checked(cls, tools: Iterable[ToolDefinition], completed_by: str = "") -> "ToolSet":
        """The set for definitions that came from a plugin. Raises `DefinitionError`."""
        found = cls(replace(tool, path="", toolkit="") for tool in tools)
        if len(found.by_name) > MAX_TOOLS:
            raise DefinitionError(f"It has more than {MAX_TOOLS:,} tools. Offer fewer.")
        for name in found.by_name:
            if not is_tool_name(name):
                raise DefinitionError(f"A tool cannot be called {quote(name)}: {TOOL_NAME_RULE}.")
        completer = found.by_name.get(completed_by)
        if completed_by and not (completer and completer.read_only):
            raise DefinitionError(f"{quote(completed_by)} is no tool that changes nothing.")
        found.completed_by = completed_by
        return found


class ToolListParts:
    """A worker's tool list, as it arrives."""

    def __init__(self) -> None:
        self._tools: list[ToolDefinition] = []
        self._size = 0

    def add(self, part: worker_pb2.ToolList) -> ToolSet | None:
        """The whole set, if this was the last part. Raises `ProtocolError`."""
        self._size += part.ByteSize()
        if self._size > MAX_TOOL_LIST_BYTES:
            raise ProtocolError("its tool list is past the size limit")
        self._tools.extend(map(decode_tool, part.tools))
        if part.more:
            return None
        tools, self._tools, self._size = self._tools, [], 0
        try:
            return ToolSet.checked(tools, part.completed_by)
        except DefinitionError as error:
            raise ProtocolError(f"its tool list was refused: {error}") from None


@dataclass(frozen=True, eq=False, kw_only=True)
class Offer:
    """One toolkit, as one host offers it."""

    definition: ToolkitDefinition
    tools: ToolSet
    needs_settings: bool
    """Nobody has it without configuring it."""
    per_user: bool
    plugin: str
    order: int
    revision: str
    """Changes whenever the host loads the plugin's code again."""
    fingerprint: bytes
    """Equal for hosts that list the same toolkit."""
    max_calls: int
    reserve: int
    """Calls past `max_calls`, for users whom others' long calls would keep waiting."""
    workers: int
    oauth: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The providers that the toolkit declares, with their scopes."""

    def providers_named_in(self, settings_json: str) -> set[str]:
        """The providers that a configuration declares through its settings."""
        texts = self.texts_in(settings_json) if self._names_providers else ()
        return {text for shape, text in texts if text and shape.get("x-provider")}

    def texts_in(self, settings_json: str) -> Iterator[tuple[Shape, str]]:
        """Every string in a configuration's settings, with what the schema says of it."""
        scalars = self.shape.scalars(json_text.loads(settings_json))
        return ((shape, value) for shape, value in scalars if isinstance(value, str))

    def is_per_user(self, settings_json: str) -> bool:
        """Whether each caller of an operator's configuration needs a worker of their own."""
        return bool(self.per_user or self.oauth or self.providers_named_in(settings_json))

    @cached_property
    def calls(self) -> Patterns:
        """The tools that its tools may call."""
        return Patterns(map(check_path_pattern, self.definition.calls))

    @cached_property
    def shape(self) -> Shape:
        """Of its settings."""
        return Shape(self.definition.schema)

    @cached_property
    def _names_providers(self) -> bool:
        return '"x-provider"' in self.definition.schema_json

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
            reserve=0,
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
    scopes = [scope for provider in toolkit.providers for scope in provider.scopes]
    if len(scopes) > MAX_SCOPES or not all(map(is_scope, scopes)):
        raise DefinitionError(f"A toolkit may declare {MAX_SCOPES} scopes. For each, {SCOPE_RULE}.")
    if len(definition.calls) > MAX_CALL_PATTERNS:
        raise DefinitionError(f"A toolkit may have {MAX_CALL_PATTERNS} patterns in `calls`.")
    for pattern in definition.calls:
        try:
            check_path_pattern(pattern)
        except ValueError as error:
            raise DefinitionError(f"In `calls`, {quote(pattern)} {error}.") from None
    try:
        needs_settings = bool(validator_for(definition.schema_json).problems({}))
    except SchemaError as error:
        raise DefinitionError(f'The settings schema of "{definition.name}": {error}.') from None
    return Offer(
        definition=replace(definition, tools=[], version=definition.version or plugin.version),
        tools=ToolSet.checked(definition.tools),
        needs_settings=needs_settings or is_operator_only(definition),
        per_user=toolkit.per_user,
        oauth={provider.name: tuple(provider.scopes) for provider in toolkit.providers},
        plugin=plugin.name,
        order=plugin.order,
        revision=plugin.revision,
        fingerprint=hashlib.sha256(toolkit.SerializeToString(deterministic=True)).digest(),
        max_calls=min(plugin.max_calls or _DEFAULT_MAX_CALLS, _MOST_CALLS),
        reserve=0 if plugin.max_calls else _DEFAULT_RESERVE,
        workers=plugin.workers or 1,
    )
