"""Models to protobuf messages and back. Messages stay at the edges; this is the edge."""

import dataclasses
from typing import Any, Generic, TypeVar, cast, get_args

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from toolcrib._formats.suggest import quote
from toolcrib._protocol.errors import InvalidRequestError
from toolcrib._protocol.limits import utf8_size
from toolcrib._protocol.models import (
    ConfigurationInfo,
    ConfigureResult,
    Content,
    ContentKind,
    EventKind,
    Problem,
    ReplayPolicy,
    Scope,
    SideEffects,
    ToolDefinition,
    ToolEvent,
    ToolkitDefinition,
    ToolResult,
)
from toolcrib.v1 import gateway_pb2, types_pb2

Word = TypeVar("Word", bound=str)
Number = TypeVar("Number", bound=int)


class _EnumNames(Generic[Word, Number]):
    """The words of a `Literal`, paired with the numbers of the enum that has the same names."""

    def __init__(self, literal: object, enum: object, prefix: str) -> None:
        values = cast(EnumTypeWrapper, enum)
        self.number: dict[Word, Number] = {
            word: cast(Number, values.Value(prefix + word.upper())) for word in get_args(literal)
        }
        self.word = {number: word for word, number in self.number.items()}


SCOPE_RULE = 'scope must be "session", "user" or "operator"'
SCOPES = _EnumNames[Scope, types_pb2.Scope.ValueType](Scope, types_pb2.Scope, "SCOPE_")
_SIDE_EFFECTS = _EnumNames[SideEffects, types_pb2.SideEffects.ValueType](
    SideEffects, types_pb2.SideEffects, "SIDE_EFFECTS_"
)
_REPLAY_POLICIES = _EnumNames[ReplayPolicy, types_pb2.ReplayPolicy.ValueType](
    ReplayPolicy, types_pb2.ReplayPolicy, "REPLAY_POLICY_"
)
_CONTENT_KINDS = _EnumNames[ContentKind, types_pb2.ContentKind.ValueType](
    ContentKind, types_pb2.ContentKind, "CONTENT_KIND_"
)
_EVENT_KINDS = _EnumNames[EventKind, types_pb2.EventKind.ValueType](
    EventKind, types_pb2.EventKind, "EVENT_KIND_"
)


def encode_scope(scope: Scope | None) -> "types_pb2.Scope.ValueType":
    """None leaves the choice to the gateway."""
    if scope is None:
        return types_pb2.SCOPE_UNSPECIFIED
    if scope not in SCOPES.number:
        raise InvalidRequestError(f"There is no scope {quote(str(scope))}: {SCOPE_RULE}.")
    return SCOPES.number[scope]


def default_replay_policy(side_effects: SideEffects) -> ReplayPolicy:
    return "recorded_result" if side_effects in ("none", "read") else "must_stub"


def encode_tool(tool: ToolDefinition) -> types_pb2.ToolDefinition:
    return types_pb2.ToolDefinition(
        name=tool.name,
        path=tool.path,
        title=tool.title,
        description=tool.description,
        toolkit=tool.toolkit,
        input_schema_json=tool.input_schema_json,
        output_schema_json=tool.output_schema_json,
        streaming=tool.streaming,
        idempotent=tool.idempotent,
        destructive=tool.destructive,
        side_effects=_SIDE_EFFECTS.number[tool.side_effects],
        replay_policy=_REPLAY_POLICIES.number[tool.replay_policy],
        permissions=tool.permissions,
        tags=tool.tags,
        version=tool.version,
        deferred=tool.deferred,
        mcp_name=tool.mcp_name,
        preview=tool.preview,
        open_world=tool.open_world,
        composite=tool.composite,
        instructions=tool.instructions,
    )


def decode_tool(tool: types_pb2.ToolDefinition) -> ToolDefinition:
    side_effects = _SIDE_EFFECTS.word.get(tool.side_effects, "external")
    policy = _REPLAY_POLICIES.word.get(tool.replay_policy) or default_replay_policy(side_effects)
    return ToolDefinition(
        name=tool.name,
        path=tool.path,
        title=tool.title,
        description=tool.description,
        toolkit=tool.toolkit,
        input_schema_json=tool.input_schema_json or '{"type":"object"}',
        output_schema_json=tool.output_schema_json,
        streaming=tool.streaming,
        idempotent=tool.idempotent,
        destructive=tool.destructive or tool.side_effects not in _SIDE_EFFECTS.word,
        side_effects=side_effects,
        replay_policy=policy,
        permissions=list(tool.permissions),
        tags=list(tool.tags),
        version=tool.version,
        deferred=tool.deferred,
        mcp_name=tool.mcp_name,
        preview=tool.preview,
        open_world=tool.open_world,
        composite=tool.composite,
        instructions=tool.instructions,
    )


def encode_toolkit(toolkit: ToolkitDefinition) -> types_pb2.ToolkitDefinition:
    return types_pb2.ToolkitDefinition(
        name=toolkit.name,
        alias=toolkit.alias,
        description=toolkit.description,
        category=toolkit.category,
        tags=toolkit.tags,
        icon_svg=toolkit.icon_svg,
        schema_json=toolkit.schema_json,
        tools=[encode_tool(tool) for tool in toolkit.tools],
        configured=toolkit.configured,
        version=toolkit.version,
        calls=toolkit.calls,
    )


def decode_toolkit(toolkit: types_pb2.ToolkitDefinition) -> ToolkitDefinition:
    return ToolkitDefinition(
        name=toolkit.name,
        alias=toolkit.alias,
        description=toolkit.description,
        category=toolkit.category,
        tags=list(toolkit.tags),
        icon_svg=toolkit.icon_svg,
        schema_json=toolkit.schema_json or '{"type":"object"}',
        tools=[decode_tool(tool) for tool in toolkit.tools],
        configured=toolkit.configured,
        version=toolkit.version,
        calls=list(toolkit.calls),
    )


def _encode_content(part: Content) -> types_pb2.Content:
    return types_pb2.Content(
        kind=_CONTENT_KINDS.number[part.kind],
        text=part.text,
        data=part.data,
        mime_type=part.mime_type,
        name=part.name,
        uri=part.uri,
        is_text=part.is_text,
        annotations_json=part.annotations_json,
    )


def _decode_content(part: types_pb2.Content) -> Content:
    kind = _CONTENT_KINDS.word.get(part.kind, "file")
    return Content(
        kind,
        part.text,
        part.data,
        part.mime_type,
        part.name,
        part.uri,
        part.is_text,
        part.annotations_json,
    )


def encode_result(result: ToolResult) -> types_pb2.ToolResult:
    # Each field that is set costs time, and most calls leave most of them at their defaults.
    message = types_pb2.ToolResult(
        success=result.success,
        tool_name=result.tool_name,
        data_json=result.data_json,
        duration_ms=result.duration_ms,
        call_id=result.call_id,
    )
    if not result.success:
        message.error = result.error or ""
        message.error_code = result.error_code or ""
        message.retryable = result.retryable
        message.outcome_unknown = result.outcome_unknown
    if result.content or result.warnings or result.approval_id or result.replayed:
        message.content.extend([_encode_content(part) for part in result.content])
        message.warnings.extend(result.warnings)
        message.approval_id = result.approval_id or ""
        message.replayed = result.replayed
    if result.meta_json:
        message.meta_json = result.meta_json
    return message


def decode_result(result: types_pb2.ToolResult) -> ToolResult:
    return ToolResult(
        success=result.success,
        tool_name=result.tool_name,
        data_json=result.data_json,
        content=list(map(_decode_content, result.content[:])),
        error=result.error or None,
        error_code=result.error_code or None,
        retryable=result.retryable,
        outcome_unknown=result.outcome_unknown,
        duration_ms=result.duration_ms,
        call_id=result.call_id,
        approval_id=result.approval_id or None,
        replayed=result.replayed,
        warnings=result.warnings[:],
        meta_json=result.meta_json,
    )


def result_size(result: ToolResult) -> int:
    """The bytes of a result's payload."""
    size = utf8_size(result.data_json)
    if result.error or result.meta_json:
        size += utf8_size((result.error or "") + result.meta_json)
    for part in result.content:
        texts = part.text + part.mime_type + part.name + part.uri + part.annotations_json
        size += len(part.data) + utf8_size(texts) + 32
    return size


def encode_event(event: ToolEvent) -> types_pb2.ToolEvent:
    kind = _EVENT_KINDS.number[event.kind]
    return types_pb2.ToolEvent(kind=kind, data_json=event.data_json, seq=event.seq)


def decode_event(event: types_pb2.ToolEvent) -> ToolEvent | None:
    """None for a kind that this release does not know, which readers skip."""
    kind = _EVENT_KINDS.word.get(event.kind)
    return ToolEvent(kind, event.data_json or "null", event.seq) if kind else None


def encode_problem(problem: Problem) -> types_pb2.Problem:
    return types_pb2.Problem(field=problem.field, message=problem.message)


def decode_problem(problem: types_pb2.Problem) -> Problem:
    return Problem(problem.field, problem.message)


def encode_configure_result(result: ConfigureResult) -> gateway_pb2.ConfigureToolkitResponse:
    return gateway_pb2.ConfigureToolkitResponse(
        status=result.status,
        message=result.message,
        name=result.name,
        scope=SCOPES.number[result.scope],
        problems=[encode_problem(problem) for problem in result.problems],
        warnings=result.warnings,
        changed=result.changed,
    )


def decode_configure_result(reply: gateway_pb2.ConfigureToolkitResponse) -> ConfigureResult:
    return ConfigureResult(
        status="ok" if reply.status == "ok" else "error",
        message=reply.message,
        name=reply.name,
        scope=SCOPES.word.get(reply.scope, "user"),
        problems=[decode_problem(problem) for problem in reply.problems],
        warnings=list(reply.warnings),
        changed=reply.changed,
    )


def encode_configuration(info: ConfigurationInfo) -> types_pb2.Configuration:
    fields: dict[str, Any] = dataclasses.asdict(info) | {"scope": SCOPES.number[info.scope]}
    return types_pb2.Configuration(**fields)


def decode_configuration(message: types_pb2.Configuration) -> ConfigurationInfo:
    return ConfigurationInfo(
        name=message.name,
        toolkit=message.toolkit,
        scope=SCOPES.word.get(message.scope, "user"),
        enabled=message.enabled,
        config_json=message.config_json or "{}",
        secrets=message.secrets[:],
        editable=message.editable,
        problem=message.problem,
        tool_count=message.tool_count,
    )
