"""Running a toolkit in the test's own process."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from toolcrib import ErrorCode, ToolDefinition, ToolEvent, ToolResult
from toolcrib._formats import json_text
from toolcrib._formats.schema import summarise
from toolcrib._schemas import repairs
from toolcrib_worker._sdk.instance import Instance
from toolcrib_worker._sdk.link import CallFacts
from toolcrib_worker._sdk.network import Network
from toolcrib_worker._sdk.toolkit import Toolkit
from toolcrib_worker._testing.fakes import FakeGateway, Functions, RecordingLink


class RunningToolkit:
    """A configured toolkit. Calls are validated and serialised as they are in a worker."""

    def __init__(
        self,
        instance: Instance,
        tokens: Mapping[str, str] | None = None,
        tools: Functions | None = None,
    ) -> None:
        self._instance = instance
        self._gateways: defaultdict[str, FakeGateway] = defaultdict(
            lambda: FakeGateway(tokens=tokens, tools=tools)
        )

    @property
    def tools(self) -> list[ToolDefinition]:
        return self._instance.tools

    @property
    def warnings(self) -> list[str]:
        """What the set-up warned of."""
        return self._instance.warnings

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        timeout: float = 60,
        user_id: str = "tester",
        on_event: Callable[[ToolEvent], object] | None = None,
    ) -> ToolResult:
        """Call a tool by its name within the toolkit. Chunks are gathered into the data."""
        text = arguments if isinstance(arguments, str) else json_text.dumps(arguments or {})
        spec = next((tool for tool in self.tools if tool.name == name), ToolDefinition(name=name))
        try:
            given = json_text.parse_object(text, decimals=True)
        except json_text.JsonError as error:
            return _failure(name, ErrorCode.INVALID_ARGUMENTS, f"Invalid arguments: {error}.")
        text, problems = repairs.check(text, given, spec.input_schema_json)
        if problems:
            return _failure(name, ErrorCode.INVALID_ARGUMENTS, summarise(problems))

        facts = CallFacts(time.monotonic() + timeout, user_id=user_id, role="admin")
        link = RecordingLink(facts, self._gateways[user_id], on_event)
        call = asyncio.create_task(self._instance.call(name, text, facts, link))
        try:
            await asyncio.wait([call], timeout=timeout)
        finally:
            if not call.done():
                facts.cancelled = True  # A tool in a thread has no other way to learn of it.
                call.cancel()
                await asyncio.wait([call])
        if call.cancelled():
            result = _failure(name, ErrorCode.TIMEOUT, f"No result within {timeout:g} s.")
            result.outcome_unknown = not spec.read_only
            return result
        result = call.result()
        if spec.streaming and result.success:
            chunks = [event.data_json for event in link.events if event.kind == "chunk"]
            result.data_json = f"[{','.join(chunks)}]"
        result.tool_name = name
        return result


@asynccontextmanager
async def running(
    toolkit: Toolkit,
    settings: Mapping[str, Any] | None = None,
    *,
    trusted: bool = True,
    network: Network | None = None,
    tokens: Mapping[str, str] | None = None,
    tools: Functions | None = None,
) -> AsyncIterator[RunningToolkit]:
    """Set a toolkit up in this process, and tear it down afterwards.

    `tokens` is what `ctx.auth.get_token` gives, by provider, and `tools` are functions that stand
    in for other tools, by path. Raises `ConfigError` if the toolkit refuses the settings.
    """
    instance = Instance(toolkit)
    try:
        await instance.open(
            json_text.dumps(settings or {}),
            trusted=trusted,
            network=network or Network(),
            sandboxed=False,
        )
        yield RunningToolkit(instance, tokens, tools)
    finally:
        await instance.close()


def _failure(name: str, code: ErrorCode, message: str) -> ToolResult:
    return ToolResult(success=False, tool_name=name, error_code=code, error=message)
