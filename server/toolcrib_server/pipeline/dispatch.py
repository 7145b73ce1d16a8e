"""Sending a call to its worker. A write is never sent twice."""

import asyncio
import re

from toolcrib import ErrorCode, ToolDefinition, ToolResult
from toolcrib._formats.bindings import bound_parameters
from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES
from toolcrib._protocol.wire import result_size
from toolcrib_server.call.call import Call, out_of_memory
from toolcrib_server.catalog.entry import Target
from toolcrib_server.pool.failures import WorkerFailure
from toolcrib_server.pool.pool import Pool
from toolcrib_server.pool.worker import Order, Worker
from toolcrib_server.refusal import Refusal

_GATEWAY_CODES = frozenset(
    {ErrorCode.APPROVAL_REQUIRED, ErrorCode.APPROVAL_DENIED, ErrorCode.REPLAY_MISS}
)
"""Callers act on these as the gateway's word, so a worker may not use them."""

_CODE = re.compile(r"[\w.-]{1,64}")


async def dispatch(pool: Pool, call: Call, target: Target) -> ToolResult:
    try:
        try:
            return await _attempt(pool, call, target)
        except WorkerFailure as failure:
            if not (failure.external and call.in_flight and call.in_flight.movable):
                raise
            return await _attempt(pool, call, target)
    except WorkerFailure as failure:
        return _failed(call, target, failure)


def cut_short(call: Call, result: ToolResult) -> ToolResult:
    """Say so if the call is a write that was sent and never answered."""
    tool = call.target.tool if call.target and not call.is_preview else None
    if call.in_flight and tool and not (tool.read_only or tool.composite):
        result.outcome_unknown, result.retryable = True, False
        result.error = (
            f"{result.error} The write may or may not have happened: check before you repeat it."
        )
    return result


async def _attempt(pool: Pool, call: Call, target: Target, *, listed: bool = False) -> ToolResult:
    group = pool.group(target.entry.spec)
    group.follow(target.entry.configuration)
    worker = await group.acquire(call.caller.name, inner=call.parent is not None)
    try:
        if listed or worker.tools.completed_by in ("", target.tool.name):
            return await _call_tool(worker, call, target)
        if not (listing := await _complete_tools(worker, call, target)).success:
            return _answered(call, target, worker, listing)
    finally:
        group.release(call.caller.name)
    return await _attempt(pool, call, target, listed=True)


async def _call_tool(worker: Worker, call: Call, target: Target) -> ToolResult:
    own = worker.tools.by_name.get(target.tool.name)
    if own is not target.tool and _terms(own) != _terms(target.tool):
        message = f"{target.path} has just changed or gone. List the tools, and call again."
        raise Refusal(ErrorCode.WORKER_UNAVAILABLE, message, retryable=True)
    # A read that has moved once stays, even if this worker is blocked: it may be the cause.
    movable = target.tool.read_only and call.in_flight is None
    result = await _send(worker, call, _order(call, target), movable=movable)
    return _answered(call, target, worker, result)


async def _send(worker: Worker, call: Call, order: Order, *, movable: bool) -> ToolResult:
    if call.span:
        call.span.sent_to(worker.id)
    flight = call.in_flight = worker.send(order, call, movable=movable)
    try:
        return await flight.result
    except (asyncio.CancelledError, WorkerFailure):
        worker.abandon(flight)
        raise


async def _complete_tools(worker: Worker, call: Call, target: Target) -> ToolResult:
    """A worker can ask for its owner's token only within a call, so this one stands in."""
    order = _order(call, target) | {"tool": worker.tools.completed_by, "arguments_json": "{}"}
    order |= {"wants_events": False, "preview": False}
    try:
        return await _send(worker, call, order, movable=False)
    finally:
        call.in_flight = None  # The call's own tool has not been sent.


def _terms(tool: ToolDefinition | None) -> tuple[object, ...] | None:
    """What the earlier steps relied on when they let the call through."""
    if tool is None:
        return None
    bound = bound_parameters(tool.input_schema_json)
    return tool.side_effects, tool.destructive, tool.composite, tool.permissions, bound


def _order(call: Call, target: Target) -> Order:
    """Each field that is set costs time, and most calls leave most at their defaults."""
    request = call.request
    order: Order = {
        "tool": target.tool.name,
        "arguments_json": call.arguments_json,
        "timeout_ms": max(1, int(call.time_left * 1000)),
        "call_id": call.id,
        "user_id": call.caller.name,
        "role": call.caller.role.name,
        "session_id": request.session_id,
        "run_id": call.run_id,
    }
    if call.events is not None or call.recorder is not None:
        order["wants_events"] = True
    if request.thread_id or request.resource_id:
        order |= {"thread_id": request.thread_id, "resource_id": request.resource_id}
    if call.is_preview or call.approver:
        order |= {"preview": call.is_preview, "approver": call.approver}
        order["previewed_json"] = call.previewed_json
    if call.span:
        order["traceparent"], order["tracestate"] = call.span.headers
    return order


def _answered(call: Call, target: Target, worker: Worker, result: ToolResult) -> ToolResult:
    result.approval_id, result.replayed = None, False
    if result.warnings:
        result.warnings = [worker.redact(warning)[:4000] for warning in result.warnings[:50]]
    if not result.success:
        result.error = worker.redact(result.error or "The tool failed without saying why.")
        result.data_json = worker.redact.json(result.data_json)
        result.meta_json = worker.redact.json(result.meta_json)
        if not _CODE.fullmatch(result.error_code or "") or result.error_code in _GATEWAY_CODES:
            result.error_code = ErrorCode.TOOL_ERROR
        result.outcome_unknown = result.outcome_unknown and not target.tool.read_only
        result.retryable = result.retryable and not result.outcome_unknown
    elif target.tool.streaming and call.chunks is not None:
        result.data_json = f"[{','.join(call.chunks)}]"
        call.chunks.clear()
        if not (result.content or call.out_of_memory):
            return result
    size = result_size(result)
    if size <= MAX_PAYLOAD_BYTES and not call.out_of_memory:
        return result
    too_large = Refusal(ErrorCode.TOO_LARGE, "The result is too large. Ask for less at a time.")
    refusal = too_large if size > MAX_PAYLOAD_BYTES else out_of_memory()
    if target.tool.read_only or not result.success:
        refusal.result.retryable &= target.tool.read_only
        refusal.result.outcome_unknown = result.outcome_unknown
        raise refusal
    # Failing a write that has happened would invite the caller to repeat it.
    return ToolResult(success=True, warnings=[f"The call completed, without its data. {refusal}"])


def _failed(call: Call, target: Target, failure: WorkerFailure) -> ToolResult:
    message = failure.message
    if failure.problems:
        name = target.entry.configuration.name
        message = f'"{name}" could not be set up. {message}'
        if failure.code == ErrorCode.NOT_CONFIGURED:
            message = f'The settings of "{name}" are not accepted. {failure} Configure it again.'
    retryable = failure.code != ErrorCode.NOT_CONFIGURED
    result = cut_short(call, Refusal(failure.code, message, retryable=retryable).result)
    result.error = f"{result.error}{failure.output(admin=call.caller.role.admin)}"
    return result
