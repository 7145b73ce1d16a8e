"""The values that callers, the gateway and plugins share.

JSON is held as the text that was sent and is parsed on first use, so that passing a value on costs
nothing and changes nothing.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, Self

from toolcrib._formats import json_text
from toolcrib._formats.shape import follow_ref
from toolcrib._protocol.errors import ToolCallError

Scope = Literal["operator", "user", "session"]
SideEffects = Literal["none", "read", "write", "external"]
ReplayPolicy = Literal["recorded_result", "must_stub", "fail_loud"]
ContentKind = Literal["text", "image", "audio", "file", "link"]
EventKind = Literal["chunk", "progress", "status", "log", "artifact", "elicit"]


class ErrorCode(StrEnum):
    """The values of `ToolResult.error_code`. Each equals its own name as a string."""

    TOOL_ERROR = "TOOL_ERROR"
    UNKNOWN_TOOL = "UNKNOWN_TOOL"
    AMBIGUOUS_TOOL = "AMBIGUOUS_TOOL"
    NOT_CONFIGURED = "NOT_CONFIGURED"
    INVALID_ARGUMENTS = "INVALID_ARGUMENTS"
    INVALID_OUTPUT = "INVALID_OUTPUT"
    DENIED = "DENIED"
    APPROVAL_REQUIRED = "APPROVAL_REQUIRED"
    APPROVAL_DENIED = "APPROVAL_DENIED"
    NOT_CONNECTED = "NOT_CONNECTED"
    RATE_LIMITED = "RATE_LIMITED"
    OVERLOADED = "OVERLOADED"
    TOO_LARGE = "TOO_LARGE"
    TIMEOUT = "TIMEOUT"
    CANCELLED = "CANCELLED"
    WORKER_CRASHED = "WORKER_CRASHED"
    WORKER_UNAVAILABLE = "WORKER_UNAVAILABLE"
    REPLAY_MISS = "REPLAY_MISS"


@dataclass(frozen=True)
class Parameter:
    """One top-level property of a tool's schema, flattened for display."""

    name: str
    type: str
    """A JSON type, several joined by ` | `, or `any`."""
    description: str = ""
    required: bool = False
    default: Any = None


def _type_of(schema: Any, root: Any, *, followed: bool = False) -> str:
    if not isinstance(schema, dict):
        return "any"
    if "$ref" in schema and not followed:
        return _type_of(follow_ref(root, schema["$ref"]), root, followed=True)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        kinds = (_type_of(option, root, followed=followed) for option in options)
        return " | ".join(dict.fromkeys(kinds))
    kind = schema.get("type", "any")
    return " | ".join(kind) if isinstance(kind, list) else str(kind)


def _parameters_of(schema: dict[str, Any] | None) -> list[Parameter]:
    if not schema:
        return []
    parameters = []
    for name, member in schema.get("properties", {}).items():
        about = member if isinstance(member, dict) else {}
        parameters.append(
            Parameter(
                name=name,
                type=_type_of(member, schema),
                description=about.get("description", ""),
                required=name in schema.get("required", ()),
                default=about.get("default"),
            )
        )
    return parameters


@dataclass(frozen=True, kw_only=True)
class ToolDefinition:
    """One operation."""

    name: str
    """The path without its first segment: `db_query`."""
    path: str = ""
    """The configuration's name, a dot, and `name`."""
    title: str = ""
    description: str = ""
    toolkit: str = ""
    """The toolkit's own name, whatever the configuration is called."""
    input_schema_json: str = field(default='{"type":"object"}', repr=False)
    output_schema_json: str = field(default="", repr=False)
    streaming: bool = False
    idempotent: bool = False
    destructive: bool = False
    side_effects: SideEffects = "external"
    replay_policy: ReplayPolicy = "must_stub"
    permissions: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    version: str = ""
    deferred: bool = False
    """Whether plain lists leave it out. A search finds it."""
    preview: str = ""
    """When an approver sees what a call would do: "automatic", "on_request", or empty."""
    mcp_name: str = ""
    """The name that it asks to have over MCP, if not the usual one."""
    open_world: bool = False
    """Whether it deals with the world at large, as a web search does, whatever its side effects."""
    instructions: str = field(default="", repr=False)
    """What a model should know about all the tools of its configuration."""
    composite: bool = False
    """Whether it changes nothing except by calling other tools, each judged by itself."""

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        """The JSON Schema of the arguments."""
        schema: dict[str, Any] = json_text.loads(self.input_schema_json)
        return schema

    @cached_property
    def output_schema(self) -> dict[str, Any] | None:
        """The JSON Schema of the data, or of each chunk if the tool streams."""
        return json_text.loads(self.output_schema_json) if self.output_schema_json else None

    @property
    def input_parameters(self) -> list[Parameter]:
        return _parameters_of(self.input_schema)

    @property
    def output_parameters(self) -> list[Parameter]:
        return _parameters_of(self.output_schema)

    @property
    def read_only(self) -> bool:
        """Whether it changes nothing, and so is safe to repeat."""
        return self.side_effects in ("none", "read")


@dataclass(frozen=True, kw_only=True)
class ToolkitDefinition:
    """Tools that share a configuration schema."""

    name: str
    alias: str = ""
    description: str = ""
    category: str = ""
    tags: list[str] = field(default_factory=list)
    icon_svg: str = field(default="", repr=False)
    schema_json: str = field(default='{"type":"object"}', repr=False)
    tools: list[ToolDefinition] = field(default_factory=list, repr=False)
    """The tools that are known without settings. A configuration may have more, or fewer."""
    configured: bool = False
    """Whether the caller has a configuration of it in view."""
    version: str = ""
    calls: list[str] = field(default_factory=list)
    """Patterns for the tools that its tools may call."""

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the settings."""
        schema: dict[str, Any] = json_text.loads(self.schema_json)
        return schema


@dataclass(frozen=True)
class Content:
    """A part of a result that is not JSON data."""

    kind: ContentKind
    text: str = ""
    """The text, or a link's description."""
    data: bytes = field(default=b"", repr=False)
    """The bytes of an image, a sound or a file."""
    mime_type: str = ""
    name: str = ""
    uri: str = ""
    is_text: bool = field(default=False, compare=False)
    """A file's `data` is text, in UTF-8."""
    annotations_json: str = field(default="", repr=False)
    """MCP's annotations, such as `audience`."""


@dataclass(kw_only=True)
class ToolResult:
    """How a call ended."""

    success: bool
    tool_name: str = ""
    """The resolved path, or the name as given if it did not resolve."""
    data_json: str = ""
    """`data` exactly as the tool wrote it. Empty if there is none."""
    content: list[Content] = field(default_factory=list)
    error: str | None = None
    error_code: str | None = None
    """One of `ErrorCode`, or a code from a newer gateway."""
    retryable: bool = False
    """Whether the same call is safe to send again and may then succeed."""
    outcome_unknown: bool = False
    """A write was cut short and may or may not have happened."""
    duration_ms: float = 0.0
    call_id: str = ""
    approval_id: str | None = None
    replayed: bool = False
    warnings: list[str] = field(default_factory=list)
    meta_json: str = field(default="", repr=False)
    """A JSON object for the calling program and not for its model: MCP's `_meta`."""

    @cached_property
    def data(self) -> Any:
        """What the tool returned. A float that would lose digits keeps them in its `repr`."""
        return json_text.loads(self.data_json) if self.data_json else None

    def raise_for_error(self) -> Self:
        """Raise `ToolCallError` if the call failed; otherwise return this result."""
        if not self.success:
            raise ToolCallError(self)
        return self


@dataclass
class ToolEvent:
    """Something that a tool reports while it runs."""

    kind: EventKind
    data_json: str
    seq: int = 0
    """Its place in the call, counting from 1."""

    @cached_property
    def data(self) -> Any:
        return json_text.loads(self.data_json)


@dataclass(frozen=True)
class Problem:
    """One thing wrong with settings or arguments."""

    field: str
    """The value at fault, such as `tls.ca` or `hosts[0]`. Empty if no one value is."""
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


@dataclass(frozen=True, kw_only=True)
class ConfigureResult:
    """Whether settings were accepted."""

    status: Literal["ok", "error"]
    message: str
    name: str = ""
    """The configuration's name, which starts its tools' paths."""
    scope: Scope = "user"
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    changed: bool = False
    """False after an error, and where `ensure` found the values in place."""


@dataclass(frozen=True, kw_only=True)
class ConfigurationInfo:
    """A toolkit with settings and a name."""

    name: str
    toolkit: str
    scope: Scope
    enabled: bool
    config_json: str = field(repr=False)
    secrets: list[str]
    """The secret settings that have a value."""
    editable: bool
    problem: str
    """Why its tools cannot be called, if they cannot."""
    tool_count: int
    """How many of its tools the caller may call, deferred ones included."""

    @cached_property
    def config(self) -> dict[str, Any]:
        """Its settings, without the secrets. Of the operator's, only admins see any."""
        config: dict[str, Any] = json_text.loads(self.config_json)
        return config


@dataclass(frozen=True, kw_only=True)
class RestoreResult:
    """How each configuration of a saved state fared."""

    restored: list[str] = field(default_factory=list)
    needed: dict[str, list[str]] = field(default_factory=dict)
    """The secrets that must be given again, by configuration."""
    failed: dict[str, str] = field(default_factory=dict)
    """Why each of the rest was refused."""


@dataclass(frozen=True, kw_only=True)
class WorkerInfo:
    """The process that serves one configuration for one owner."""

    id: str
    owner: str
    """Empty for a worker that serves the operator's scope to everyone."""
    toolkit: str
    configuration: str
    """The one that used it last. Those with equal settings share a worker."""
    pid: int
    state: str
    memory_bytes: int
    calls: int
    active_calls: int
    restarts: int
    sandbox: str
    host: str
    network: list[str] = field(default_factory=list)
    """The most that it may reach: hosts, `public` for every public address, or `*` for anything."""


@dataclass(frozen=True, kw_only=True)
class HostInfo:
    """A process that registers plugins and starts workers."""

    name: str
    token_name: str
    """Its token's name, or `(local)`, or `(shared)`."""
    sandbox: str
    toolkits: list[str]
    workers: int
    problems: list[str]
    """What it registered that is not offered, and why."""


@dataclass(frozen=True, kw_only=True)
class HostTokenInfo:
    """What a remote host's token allows."""

    name: str
    plugins: list[str]
    toolkits: list[str]
    created_at: float
    """Seconds since the epoch."""


@dataclass(frozen=True, kw_only=True)
class PluginInfo:
    """A plugin that a worker host found."""

    name: str
    version: str
    origin: str
    """A distribution's name, or a file's path."""
    host: str
    toolkits: list[str]
    error: str
    """Why it could not be loaded. If it has toolkits too, its earlier code serves on."""
