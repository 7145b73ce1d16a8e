"""Running one script in Monty, a Python interpreter that reaches nothing but what it is given."""

import asyncio
import heapq
import re
import secrets
import time
from datetime import UTC, datetime
from typing import Any

from pydantic_monty import (
    AsyncFunctionSnapshot,
    AsyncFutureSnapshot,
    AsyncMonty,
    AsyncSnapshot,
    ExternalSettledResult,
    MontyComplete,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
    OSPolicy,
    ResourceLimits,
)

from toolcrib_worker import Context, ToolError
from toolcrib_worker.toolkits.code._source import prepared
from toolcrib_worker.toolkits.code._values import from_script, to_script

_PRELUDE = """
import datetime as _dates, decimal as _decimal

ToolError = RuntimeError
_SCALARS = (str, int, float, bytes, _decimal.Decimal, _dates.date, _dates.time)
_unawaited = []

class Tools:
    def __init__(self, path):
        self._path = path

    def __call__(self, /, *unnamed, **arguments):
        if unnamed:
            raise TypeError(f"Name each argument of {self._path}, as in its signature.")
        return call_tool(self._path, arguments)

def _plain(value):
    if value is None or isinstance(value, _SCALARS):
        return value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    try:
        items = iter(value)
    except TypeError:
        kind = type(value).__name__
        raise TypeError(f"JSON cannot hold a {kind}." + " Await it." * (kind == "coroutine"))
    return [_plain(item) for item in items]

def call_tool(path, arguments=None):
    _unawaited.append(path)
    return _awaited(path, _plain(arguments or {}))

async def _awaited(path, arguments):
    _unawaited.remove(path)
    return await _call(path, arguments)

tools = Tools("")
for _path in _paths:
    _group = tools
    for _name in _path.split("."):
        if not hasattr(_group, _name):
            setattr(_group, _name, Tools(f"{_group._path}.{_name}".lstrip(".")))
        _group = getattr(_group, _name)
"""
"""Monty has no `__getattr__`, so `tools` gets just the paths that the script spells out. It hands
over a value such as `range(3)` as its `repr`, so `_plain` comes first.
"""

_PATH = re.compile(r"\btools((?:\s*\.\s*[a-z]\w*)+)")
_SCRIPT_FILE = "<python-input-1>"
"""What Monty calls the second text that it is fed."""
_MOST_SUSPENSIONS = 20_000
"""Far more than the inner calls that the gateway allows."""
_MAX_ERROR_CHARS = 4000


class Script:
    def __init__(
        self, ctx: Context, text: str, seconds: float, memory_mib: int, output_chars: int
    ) -> None:
        self._ctx = ctx
        self._text = text.removeprefix("\ufeff")
        self._limits = ResourceLimits(
            max_feed_duration_secs=seconds,
            max_memory=memory_mib * 1024 * 1024,
            max_suspensions=_MOST_SUSPENSIONS,
        )
        self._room = output_chars
        self._printed: list[str] = []
        self._calls: dict[asyncio.Task[Any], int] = {}
        """Those that the script has not been answered, with Monty's numbers for them."""
        self._ended: asyncio.Queue[asyncio.Task[Any]] = asyncio.Queue()
        self._sleeps: list[tuple[float, int]] = []
        """A heap, by when each ends on a clock that only sleeping moves."""
        self._slept = 0.0

    async def run(self, pool: AsyncMonty) -> dict[str, Any]:
        text = prepared(self._text)
        try:
            value, unawaited = await self._evaluate(pool, text)
        except MontyError as error:
            await self._settle()
            raise self._failure(error) from None
        finally:
            for call in self._calls if self._ctx.cancelled else ():
                call.cancel()
        if self._calls:
            await self._settle()
            message = "The script ended before all its tasks had, so they stopped. Await each one."
            raise ToolError(message, data=self._output())
        if unawaited:
            message = f"The script never awaited {unawaited[0]}, so that did not run. Add `await`."
            raise ToolError(message, data=self._output())
        try:
            return {"result": from_script(value), "output": "".join(self._printed)}
        except (TypeError, ValueError) as error:
            message = f"The script ran, and its last expression cannot be returned: {error}."
            raise ToolError(message, data=self._output()) from None

    async def _evaluate(self, pool: AsyncMonty, text: str) -> tuple[Any, Any]:
        # After a pause the script runs again, and must come to the same calls.
        began, seed = await self._ctx.tools.once(
            "start", lambda: [time.time(), secrets.randbits(63)]
        )
        policy = OSPolicy(
            datetime=datetime.fromtimestamp(began, UTC),
            random_start={"seed": seed},
            sleep="call_host",
        )
        paths = {"".join(found.split())[1:] for found in _PATH.findall(self._text)}
        async with pool.checkout(limits=self._limits, os_policy=policy) as session:
            await session.feed_run(_PRELUDE, inputs={"_paths": list(paths)})
            state = await session.feed_start(text, print_callback=self._print)
            while not isinstance(state, MontyComplete):
                if isinstance(state, AsyncFunctionSnapshot):
                    state = await self._begin(state)
                elif isinstance(state, AsyncFutureSnapshot):
                    state = await state.resume(await self._next_answer(state.pending_call_ids))
                else:
                    state = await state.resume_auto()
            return state.output, await session.feed_run("_unawaited", print_callback=self._print)

    async def _begin(self, asked: AsyncFunctionSnapshot) -> AsyncSnapshot:
        match asked.function_name, asked.args:
            case "_call", (path, arguments):
                call = asyncio.create_task(self._call(path, arguments))
                call.add_done_callback(self._ended.put_nowait)
                self._calls[call] = asked.call_id
            case "asyncio.sleep", (float(seconds),):
                heapq.heappush(self._sleeps, (self._slept + seconds, asked.call_id))
            case "time.sleep", (float(seconds),):
                await asyncio.sleep(seconds)
                return await asked.resume({"return_value": None})
            case _:
                return await asked.resume_auto()  # Which refuses it.
        return await asked.resume({"future": ...})

    async def _next_answer(self, awaited: list[int]) -> dict[int, ExternalSettledResult]:
        """One at a time, and sleeps last, so that the order of answers alone decides the rest."""
        while self._calls:
            call = await self._ended.get()
            number, error = self._calls.pop(call), call.exception()
            if number in awaited:  # Or else its task was cancelled.
                return {number: {"exception": error} if error else {"return_value": call.result()}}
        while (sleep := heapq.heappop(self._sleeps))[1] not in awaited:
            pass
        await asyncio.sleep(sleep[0] - self._slept)
        self._slept = max(self._slept, sleep[0])
        return {sleep[1]: {"return_value": None}}

    async def _call(self, path: Any, arguments: Any) -> Any:
        if not (isinstance(path, str) and isinstance(arguments, dict)):
            raise TypeError("call_tool takes a tool's path and a dict of its arguments.")
        try:
            result = await self._ctx.tools.call(path, from_script(arguments))
        except ToolError as error:
            raise RuntimeError(f"{error.code}: {error}") from None
        for warning in result.warnings:
            self._ctx.warn(f"{result.tool_name}: {warning}")
        if not result.success:
            raise RuntimeError(f"{result.error_code}: {result.tool_name}: {result.error}")
        if result.data_json:
            return to_script(result.data_json)
        return "\n".join(part.text for part in result.content if part.kind == "text") or None

    async def _settle(self) -> None:
        """When one of several calls fails the script, the others are not cut short."""
        await asyncio.gather(*self._calls, return_exceptions=True)

    def _print(self, _stream: str, text: str) -> None:
        if len(text) > self._room:
            self._ctx.warn("What the script printed past max_output_chars was dropped.")
        if kept := text[: self._room]:
            self._printed.append(kept)
            self._room -= len(kept)

    def _output(self) -> dict[str, str] | None:
        return {"output": "".join(self._printed)} if self._printed else None

    def _failure(self, error: MontyError) -> ToolError:
        message, code, place = str(error)[:_MAX_ERROR_CHARS], "TOOL_ERROR", ""
        if isinstance(error, MontyRuntimeError | MontySyntaxError):
            lines = self._text.split("\n")
            own = [frame.line for frame in error.traceback() if frame.filename == _SCRIPT_FILE]
            if own and 0 < own[-1] <= len(lines):
                place = f" at line {own[-1]}: {lines[own[-1] - 1].strip()[:200]}"
        if isinstance(error, MontySyntaxError):
            message = f"SyntaxError: {message}"
        elif message.startswith("TimeoutError: feed") or (
            isinstance(error, MontyCrashedError) and error.timed_out
        ):
            seconds = self._limits["max_feed_duration_secs"]
            message, code = f"It computed for more than {seconds:g} s (max_seconds).", "TIMEOUT"
        elif message.startswith("MemoryError"):
            message, code = "It needs more memory than max_memory_mib. Hold less.", "TOO_LARGE"
        elif message.startswith("AttributeError: 'Tools'"):
            message += ". Spell each path out from `tools`, or use call_tool(path, arguments)."
        message = re.sub(r"^RuntimeError(?=: [A-Z_]+: )", "ToolError", message)
        return ToolError(
            f"The script failed{place or '.'}\n{message}", code=code, data=self._output()
        )
