"""Running one tool once, and turning what it returns or raises into a result."""

import asyncio
import contextlib
import contextvars
import inspect
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any

from toolcrib import ErrorCode, ToolCallError, ToolResult
from toolcrib._formats import json_text
from toolcrib._formats.schema import summarise, validator_for
from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES, describe_size, utf8_size
from toolcrib._protocol.wire import result_size
from toolcrib_worker._sandbox.hints import grant_hint
from toolcrib_worker._sdk.context import Context, call_tag, plugin_log
from toolcrib_worker._sdk.errors import TOOL_CODES, ToolError
from toolcrib_worker._sdk.output import Output, RawJson, split, to_json
from toolcrib_worker._sdk.shallow_json import read_for_checking
from toolcrib_worker._sdk.tool import Tool

_MAX_ERROR_CHARS = 50_000


async def invoke(
    tool: Tool,
    callable_for: Callable[[Tool], Any],
    arguments_json: str,
    context: Context,
    threads: Executor,
) -> ToolResult:
    output = _OutputCheck(tool)
    try:
        call = _bind(tool, callable_for(tool), arguments_json, context)
        if tool.spec.streaming:
            await _stream(call, tool._is_async, output, context, threads)
            result = ToolResult(success=True, warnings=output.warnings)
        else:
            value = call() if tool._is_async else await _in_thread(call, threads)
            # A decorator may hide an async function behind a plain one.
            result = output.result(await value if inspect.isawaitable(value) else value)
        result.warnings += map(sendable, context._warnings)
        return result
    except ToolError as error:
        return _failure(error)
    except ToolCallError as error:
        return _failure(_passed_on(error.result))
    except (asyncio.CancelledError, MemoryError):
        raise
    except BaseException as error:  # `sys.exit()` in a tool must not end the worker's other calls.
        name, call_id = tool.spec.name, context.call_id
        tag = {"call_tag": call_tag(call_id)}
        plugin_log.exception("Tool %s failed in call %s", name, call_id, extra=tag)
        return _failure(ToolError(describe_exception(error)))


def describe_exception(error: BaseException) -> str:
    """An exception in a line, for somebody who cannot see the traceback."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}".removesuffix(": ") + grant_hint(error)


def sendable(text: str) -> str:
    """A message cut to a sane length, without the lone surrogates that protobuf refuses."""
    short = text if len(text) <= _MAX_ERROR_CHARS else text[:_MAX_ERROR_CHARS] + " [cut]"
    return short.encode(errors="backslashreplace").decode()


def _bind(tool: Tool, function: Any, arguments_json: str, context: Context) -> Callable[[], Any]:
    arguments = json_text.loads(arguments_json) if arguments_json.strip() else {}
    if tool._arguments is not None:
        arguments = tool._arguments.convert(arguments)
    if not tool._signature.reserved.isdisjoint(arguments):
        name = min(tool._signature.reserved.intersection(arguments))
        message = f"Invalid arguments: {name}: is not expected."
        raise ToolError(message, code=ErrorCode.INVALID_ARGUMENTS)
    if tool._signature.context_is_first:
        return partial(function, context, **arguments)
    if tool._signature.context is not None:
        arguments[tool._signature.context] = context
    return partial(function, **arguments)


async def _in_thread(call: Callable[[], Any], threads: Executor) -> Any:
    def guarded() -> Any:
        try:
            return call()
        except StopIteration as error:  # A future cannot hold it, and would never finish.
            raise RuntimeError("the tool raised StopIteration") from error

    loop = asyncio.get_running_loop()
    running = loop.run_in_executor(threads, contextvars.copy_context().run, guarded)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        # A thread cannot be interrupted. The call ends when the thread does, which is how the
        # gateway learns whether this worker is still busy with it.
        with contextlib.suppress(BaseException):
            await running
        raise


async def _stream(
    call: Callable[[], Any],
    is_async: bool,
    output: "_OutputCheck",
    context: Context,
    threads: Executor,
) -> None:
    generator = call()
    if is_async or inspect.isasyncgen(generator):
        async with contextlib.aclosing(generator):
            async for chunk in generator:
                await context._link.send_chunk(output.chunk(chunk))
        return

    loop = asyncio.get_running_loop()

    def pump(chunks: Iterator[Any]) -> None:
        # One thread runs the whole generator, since what it holds may be tied to a thread.
        with contextlib.closing(generator):
            for chunk in chunks:
                sending = context._link.send_chunk(output.chunk(chunk))
                asyncio.run_coroutine_threadsafe(sending, loop).result()

    await _in_thread(partial(pump, generator), threads)


def _passed_on(inner: ToolResult) -> ToolError:
    """Arguments that an inner call refused were not the caller's, so that code is not kept."""
    code = inner.error_code or ""
    is_kept = code in TOOL_CODES - {ErrorCode.INVALID_ARGUMENTS, ErrorCode.INVALID_OUTPUT}
    return ToolError(
        f"{inner.tool_name} failed: {inner.error}",
        code=code if is_kept else ErrorCode.TOOL_ERROR,
        outcome_unknown=inner.outcome_unknown,
    )


def _failure(error: ToolError) -> ToolResult:
    result = ToolResult(
        success=False,
        error=sendable(str(error) + grant_hint(error)),
        error_code=error.code,
        retryable=error.retryable,
        outcome_unknown=error.outcome_unknown,
        content=error.content,
    )
    with contextlib.suppress(json_text.JsonError):
        result.data_json = "" if error.data is None else to_json(error.data)
        result.meta_json = to_json(error.meta) if error.meta else ""
    if result_size(result) > MAX_PAYLOAD_BYTES:
        result.data_json, result.content, result.meta_json = "", [], ""
        result.warnings.append("The data that came with this error was too large to deliver.")
    return result


class _OutputCheck:
    """Serialises and checks one call's output.

    Bad output fails a call that changed nothing. A write has happened by then, and failing it would
    invite the caller to repeat it, so it stays a success and carries a warning.
    """

    def __init__(self, tool: Tool) -> None:
        self._spec = tool.spec
        self._strict = tool._strict_output
        self.warnings: list[str] = []

    def result(self, value: Any) -> ToolResult:
        data, content = split(value)
        result = ToolResult(success=True, content=content, warnings=self.warnings)
        try:
            if data is not None or not content:
                result.data_json = self._serialise(data)
            if isinstance(value, Output) and value.meta:
                result.meta_json = _as_json(value.meta)
            _check_size("result", result_size(result))
        except ToolError as error:
            self._refuse(error)
            result.data_json, result.content, result.meta_json = "", [], ""
        return result

    def chunk(self, value: Any) -> str:
        text = self._serialise(value)
        _check_size("chunk", utf8_size(text))
        return text

    def _serialise(self, data: Any) -> str:
        schema_json = self._spec.output_schema_json
        text = _as_json(data)
        if not (schema_json or isinstance(data, RawJson)) or len(text) > MAX_PAYLOAD_BYTES:
            return text
        try:
            parsed = read_for_checking(text, schema_json)
        except json_text.JsonError as error:
            raise _not_json(error) from None
        if schema_json and (problems := validator_for(schema_json).problems(parsed)):
            message = f"The tool's output does not match its schema: {summarise(problems)}"
            self._refuse(ToolError(message, code=ErrorCode.INVALID_OUTPUT), strict=self._strict)
        return text

    def _refuse(self, error: ToolError, *, strict: bool = True) -> None:
        if strict and self._spec.read_only:
            raise error
        if not self.warnings:
            self.warnings.append(f"The call completed. {error}")


def _as_json(value: Any) -> str:
    try:
        return to_json(value)
    except json_text.JsonError as error:
        raise _not_json(error) from None


def _not_json(error: json_text.JsonError) -> ToolError:
    return ToolError(f"The tool's output is not JSON: {error}.", code=ErrorCode.INVALID_OUTPUT)


def _check_size(what: str, size: int) -> None:
    if size > MAX_PAYLOAD_BYTES:
        raise ToolError(
            f"The tool's {what} is {describe_size(size)}, and the limit is "
            f"{describe_size(MAX_PAYLOAD_BYTES)}. Ask for less at a time.",
            code=ErrorCode.TOO_LARGE,
        )
