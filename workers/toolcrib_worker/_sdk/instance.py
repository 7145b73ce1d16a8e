"""A toolkit together with settings: set up once, called many times, torn down."""

import asyncio
import contextlib
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from toolcrib import ErrorCode, Problem, ToolDefinition, ToolResult
from toolcrib._formats import json_text
from toolcrib._formats.suggest import quote
from toolcrib_worker._sdk.context import Context, plugin_log
from toolcrib_worker._sdk.errors import InvalidSettingsError, PluginError
from toolcrib_worker._sdk.invoke import invoke
from toolcrib_worker._sdk.link import CallFacts, CallLink
from toolcrib_worker._sdk.marks import hosts_in, marks_hosts
from toolcrib_worker._sdk.network import Network
from toolcrib_worker._sdk.settings import read_settings
from toolcrib_worker._sdk.setup import SetupContext
from toolcrib_worker._sdk.tool import Tool
from toolcrib_worker._sdk.toolkit import Toolkit

_MAX_THREADS = 1024
"""Threads start on demand, and the gateway limits concurrent calls to no more than this."""


class Instance:
    """What a worker process runs."""

    def __init__(self, toolkit: Toolkit, on_tools_changed: Callable[[], None] = lambda: None):
        self._toolkit = toolkit
        self._on_tools_changed = on_tools_changed
        self._loop = asyncio.get_running_loop()
        self._config: Any = None
        self._state: Any = None
        self._declared: dict[str, Tool] = {}
        self._tools: dict[str, Tool] = {}
        self._objects: dict[Tool, Any] = {}
        self._teardown = contextlib.AsyncExitStack()
        self._threads = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="tool")
        self._is_open = False
        self.warnings: list[str] = []
        self.completed_by = ""

    @property
    def tools(self) -> list[ToolDefinition]:
        return [tool.spec for tool in self._tools.values()]

    async def open(
        self, config_json: str, *, trusted: bool, network: Network, sandboxed: bool
    ) -> None:
        """Read the settings and run the set-up. Raises `ConfigError`, or what the set-up raises."""
        if self._toolkit._operator_only and not trusted:
            raise InvalidSettingsError([Problem("", "Only the operator or an admin may use it.")])
        given = json_text.parse_object(config_json)
        self._config = read_settings(self._toolkit._config, given, trusted=trusted)
        if marks_hosts(schema_json := self._toolkit._definition.schema_json):
            network._declare(hosts_in(schema_json, self._config))
        self._tools = self._declared = {
            name: tool
            for name, tool in self._toolkit._tools.items()
            if tool._when is None or tool._when(self._config)
        }
        self._setup = SetupContext(
            self._config,
            trusted=trusted,
            network=network,
            sandboxed=sandboxed,
            warn=self._warn,
            set_tools=self._set_tools,
        )
        if lifespan := self._toolkit._lifespan:
            managed = _as_context_manager(lifespan(*self._setup_arguments(lifespan)))
            if isinstance(managed, contextlib.AbstractAsyncContextManager):
                self._state = await self._teardown.enter_async_context(managed)
            else:
                self._state = await asyncio.to_thread(managed.__enter__)
                self._teardown.push_async_callback(
                    asyncio.to_thread, managed.__exit__, None, None, None
                )
        self._is_open = True

    async def close(self) -> None:
        self._threads.shutdown(wait=False)
        await self._teardown.aclose()

    async def call(
        self, name: str, arguments_json: str, facts: CallFacts, link: CallLink
    ) -> ToolResult:
        """Run a tool. Whatever it raises becomes a failed result, except a cancellation."""
        tool = self._tools.get(name)
        if tool and facts.preview:
            tool = tool._preview
        if tool is None:
            return ToolResult(
                success=False,
                error_code=ErrorCode.UNKNOWN_TOOL,
                error=f"This configuration has no tool {quote(name)}. List the tools again.",
            )
        context = Context(self._config, self._state, facts, link, self._loop)
        return await invoke(tool, self._callable, arguments_json, context, self._threads)

    def _callable(self, tool: Tool) -> Any:
        """The function itself, or this configuration's one object of a tool class."""
        if not isinstance(tool._function, type):
            return tool._function
        if tool not in self._objects:
            self._objects[tool] = tool._function(*self._setup_arguments(tool._function))
        return self._objects[tool]

    def _setup_arguments(self, function: Callable[..., Any]) -> list[SetupContext[Any]]:
        return [self._setup] if inspect.signature(function).parameters else []

    def _warn(self, message: str) -> None:
        if self._is_open:
            plugin_log.warning("%s", message)
        else:
            self.warnings.append(message)

    def _set_tools(self, tools: list[Tool], completed_by: str) -> None:
        merged = dict(self._declared)
        for tool in tools:
            if merged.setdefault(tool.spec.name, tool) is not tool:
                raise PluginError(f'Two tools are called "{tool.spec.name}". Rename one.')
        if completed_by and not (completed_by in merged and merged[completed_by].spec.read_only):
            raise PluginError("`completed_by` must name one of the tools that change nothing.")
        self._tools, self.completed_by = merged, completed_by
        self._on_tools_changed()


def _as_context_manager(made: Any) -> Any:
    if inspect.isasyncgen(made):
        return contextlib.asynccontextmanager(lambda: made)()
    return contextlib.contextmanager(lambda: made)() if inspect.isgenerator(made) else made
