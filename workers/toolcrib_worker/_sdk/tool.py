"""One tool: its definition, and the function behind it."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict, Unpack, get_args

from toolcrib import ToolDefinition
from toolcrib._formats import bindings, json_text
from toolcrib._formats.schema import SchemaError, Validator, subschemas
from toolcrib._protocol.models import ReplayPolicy, SideEffects
from toolcrib._protocol.names import MCP_NAME_RULE, TOOL_NAME_RULE, is_mcp_name, is_tool_name
from toolcrib._protocol.wire import default_replay_policy
from toolcrib_worker._sdk.errors import PluginError
from toolcrib_worker._sdk.signature import Arguments, Signature, read_docstring, unwrapped


class ToolOptions(TypedDict, total=False):
    """What may be said of a tool beside its side effects."""

    name: str
    """By default the function's. Dots make a longer path: `items.create`."""
    title: str
    description: str
    """By default the docstring."""
    destructive: bool
    """By default true for `write` and `external` tools, unless they are `composite`."""
    composite: bool
    """It changes nothing except through `ctx.tools`, so it can be paused for an inner approval."""
    idempotent: bool
    """By default true for `none` and `read` tools."""
    open_world: bool
    """It deals with the world at large, as a web search does. By default true for `external`."""
    instructions: str
    """What a model should know about all of the toolkit's tools. It is told once."""
    replay_policy: ReplayPolicy
    permissions: Iterable[str]
    """Permissions that the caller's role must grant."""
    tags: Iterable[str]
    version: str
    deferred: bool
    """Leave it out of plain lists. A search finds it."""
    mcp_name: str
    """Its whole name over MCP, in place of the one that is made from its path."""
    input_schema: Mapping[str, Any]
    """Replaces the schema from the hints. Arguments then arrive as plain JSON values."""
    output_schema: Mapping[str, Any]
    """Replaces the schema from the return hint."""
    strict_output: bool
    """If false, output that does not fit its schema is delivered with a warning."""
    when: Callable[[Any], bool]
    """Given the settings, says whether a configuration has this tool."""
    preview: Callable[..., Any]
    """Takes the tool's arguments, changes nothing, and returns what an approver is shown."""
    preview_on_request: bool
    """Run the preview only if an approver asks, since its arguments could make it do harm."""


class Tool:
    """A function, or a class with `__call__`, made into a tool.

    `Toolkit.tool` makes these for you. Make them yourself to pass to `SetupContext.set_tools`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        side_effects: SideEffects,
        _local_names: Mapping[str, Any] | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        name = options.get("name") or _name_of(function)
        is_class = inspect.isclass(function)
        is_function = inspect.isroutine(function) or isinstance(function, partial)
        body = function if is_function else function.__call__  # type: ignore[operator]
        self._function = function
        self._when = options.get("when")
        self._strict_output = options.get("strict_output", True)
        self._is_async = inspect.iscoroutinefunction(body) or inspect.isasyncgenfunction(body)
        self._arguments: Arguments | None = None
        try:
            if is_class and not inspect.isfunction(body):
                raise PluginError("A class needs a `__call__` method to be a tool.")
            _check(name, side_effects, options)
            self._signature = Signature(body, _local_names or {}, method=is_class)
            self.spec = self._define(name, body, side_effects, options)
            """The tool's definition."""
        except PluginError as error:
            raise PluginError(f'Tool "{name}": {error}') from None
        self._preview: Tool | None = None
        self._preview_mode = "on_request" if options.get("preview_on_request") else "automatic"
        if preview := options.get("preview"):
            self._set_preview(preview, _local_names)

    def _set_preview(
        self, function: Callable[..., Any], local_names: Mapping[str, Any] | None
    ) -> None:
        options: ToolOptions = {"name": self.spec.name, "output_schema": {}}
        if self._arguments is None:
            options["input_schema"] = {}
        self._preview = Tool(function, side_effects="read", _local_names=local_names, **options)
        self.spec = replace(self.spec, preview=self._preview_mode)

    def _define(
        self, name: str, body: Callable[..., Any], side_effects: SideEffects, options: ToolOptions
    ) -> ToolDefinition:
        inner = unwrapped(body)
        streaming = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
        if "description" in options and "input_schema" in options:
            description, described = "", dict[str, str]()
        else:
            documented = inner if isinstance(self._function, partial) else self._function
            description, described = read_docstring(documented.__doc__ or inner.__doc__)
        if (input_schema := options.get("input_schema")) is None:
            self._arguments = self._signature.arguments(described)
            input_schema = self._arguments.schema
        if (output_schema := options.get("output_schema")) is None:
            output_schema = self._signature.output_schema(streaming=streaming)
        changes = side_effects in ("write", "external")
        return ToolDefinition(
            name=name,
            title=options.get("title", ""),
            description=options.get("description", description),
            input_schema_json=_schema_text("input", input_schema),
            output_schema_json=_schema_text("output", output_schema) if output_schema else "",
            streaming=streaming,
            idempotent=options.get("idempotent", not changes),
            destructive=options.get("destructive", changes and not options.get("composite")),
            composite=options.get("composite", False),
            side_effects=side_effects,
            replay_policy=options.get("replay_policy", default_replay_policy(side_effects)),
            permissions=words(options.get("permissions", ())),
            tags=words(options.get("tags", ())),
            version=options.get("version", ""),
            deferred=options.get("deferred", False),
            mcp_name=options.get("mcp_name", ""),
            open_world=options.get("open_world", side_effects == "external"),
            instructions=options.get("instructions", ""),
        )


def words(given: Iterable[str]) -> list[str]:
    """A list of strings, taking one bare string as one word rather than as its letters."""
    return [given] if isinstance(given, str) else list(given)


def _name_of(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        return _name_of(function.func)
    name = getattr(function, "__name__", type(function).__name__)
    if inspect.isroutine(function):
        return name
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _check(name: str, side_effects: str, options: ToolOptions) -> None:
    if not is_tool_name(name):
        raise PluginError(f"That is not a valid name: {TOOL_NAME_RULE}.")
    if unknown := options.keys() - ToolOptions.__annotations__.keys():
        known = ", ".join(ToolOptions.__annotations__)
        raise PluginError(f'There is no option "{min(unknown)}". The options are: {known}.')
    if options.get("mcp_name") and not is_mcp_name(options["mcp_name"]):
        raise PluginError(f"That is not a valid mcp_name: {MCP_NAME_RULE}.")
    if side_effects not in get_args(SideEffects):
        raise PluginError(f"side_effects must be one of {', '.join(get_args(SideEffects))}.")
    if options.get("replay_policy", "must_stub") not in get_args(ReplayPolicy):
        raise PluginError(f"replay_policy must be one of {', '.join(get_args(ReplayPolicy))}.")


def _schema_text(which: str, schema: Mapping[str, Any]) -> str:
    if not isinstance(schema, Mapping):
        raise PluginError(f"{which}_schema takes a JSON Schema as a dict. Put a type in a hint.")
    if which == "input" and "object" not in str(schema.get("type", "object")):
        raise PluginError('Arguments are named, so its input schema needs `"type": "object"`.')
    try:
        text = json_text.dumps(schema)
        Validator(text)  # Not through the cache: the gateway checks arguments, and this is large.
    except (SchemaError, json_text.JsonError) as error:
        raise PluginError(f"Its {which} schema is not valid: {error}.") from None
    if which == "input" and bindings.KEYWORD in text:
        _check_bindings(text)
    return text


def _check_bindings(schema_json: str) -> None:
    for name, schema in bindings.bound_parameters(schema_json).items():
        try:
            bindings.check_binding(str(schema[bindings.KEYWORD]))
        except ValueError as error:
            raise PluginError(f'The source of its parameter "{name}" {error}') from None
    shown = json_text.loads(bindings.without_bound(schema_json))
    if any(bindings.KEYWORD in schema for schema in subschemas(shown)):
        raise PluginError("Only a whole parameter can be bound to the user, not a part of one.")
