"""One call of a server's tool, through its questions. A write is never sent twice."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from toolcrib_worker import Context, Output, ToolError, to_json
from toolcrib_worker._formats import Message, member
from toolcrib_worker.toolkits.sources._mcp._caller import Caller
from toolcrib_worker.toolkits.sources._mcp._definitions import Operation
from toolcrib_worker.toolkits.sources._mcp._results import check_size, output_of
from toolcrib_worker.toolkits.sources._mcp._session import Session
from toolcrib_worker.toolkits.sources._mcp._toolkit import McpSettings
from toolcrib_worker.toolkits.sources._mcp._transport import Stale, Transport, Unanswered
from toolcrib_worker.toolkits.sources._reading import read_json

MAX_ROUNDS = 32

_NOT_YET_SECONDS = 0.25

Find = Callable[[], Awaitable[tuple[Session, Operation]]]
"""Gives a live session, and the operation as that session has listed it."""


async def call_tool(
    ctx: Context,
    settings: McpSettings,
    find: Find,
    operation: Operation,
    arguments: dict[str, Any],
) -> Output:
    """Raises `ToolError`."""
    call = _Call(ctx, settings.timeout_seconds, find, operation, arguments)
    try:
        response = await call.run()
    except ToolError as error:
        unknown = not call.reads and (isinstance(error, Unanswered) or call.has_begun)
        message = call.explain(str(error))
        if unknown:
            message += " The write may or may not have happened: check before you repeat it."
        raise ToolError(
            message,
            code=error.code,
            data=call.scrub(error.data),
            retryable=error.retryable,
            outcome_unknown=unknown,
        ) from None
    if stand_in := check_size(response, settings.max_response_bytes, changes_nothing=call.reads):
        return stand_in
    why = call.caller.declined
    note = f"The server asked a question, which was declined for you. {why}" if why else ""
    return output_of(response.result, note, call.explain, call.scrub)


class _Call:
    def __init__(
        self,
        ctx: Context,
        seconds: float,
        find: Find,
        operation: Operation,
        arguments: dict[str, Any],
    ) -> None:
        self.caller = Caller(ctx, seconds)
        self.reads = operation.side_effects == "read"
        self.has_begun = False
        """The tool has run as far as a question, and so may have done a part of its work."""
        self._seconds = seconds
        self._find = find
        self._arguments = arguments
        self._params = {"name": operation.name, "arguments": arguments}
        self._transport: Transport | None = None

    def explain(self, text: str) -> str:
        return self._transport.explain(text) if self._transport else text

    def scrub(self, data: Any) -> Any:
        """An error's data, which may quote the token that the server refused."""
        try:
            return read_json(self._transport.scrub(to_json(data))) if self._transport else data
        except ValueError:  # It is nested too deeply to be written.
            return None

    async def run(self) -> Message:
        """In the stateless revision a question ends the request, and another brings the answer."""
        sequel: dict[str, Any] = {}
        for _ in range(MAX_ROUNDS):
            response = await self._send(self._params | sequel)
            if member(response.result, "resultType") != "input_required":
                return response
            self.has_begun = True
            answers = await self._answer(member(response.result, "inputRequests"))
            state = member(response.result, "requestState")
            sequel = {"inputResponses": answers} if answers else {}
            sequel |= {} if state is None else {"requestState": state}
            if not sequel:
                raise ToolError("The MCP server wants more input, and does not say what.")
            if not answers:
                await asyncio.sleep(_NOT_YET_SECONDS)
        raise ToolError(f"The MCP server still wants input after {MAX_ROUNDS} rounds.")

    async def _answer(self, requests: Any) -> dict[str, Any]:
        questions = requests if isinstance(requests, dict) else {}
        if any(member(each, "method") != "elicitation/create" for each in questions.values()):
            raise ToolError("The tool needs a client's model or roots, and Toolcrib has neither.")
        return {
            key: await self.caller.ask(member(each, "params")) for key, each in questions.items()
        }

    async def _send(self, params: dict[str, Any]) -> Message:
        """Again only if it was turned away, or if it changes nothing."""
        turned_away, lost = 0, 0
        while True:
            try:
                return await self._once(params)
            except Stale:
                if (turned_away := turned_away + 1) > 1:
                    raise
            except Unanswered as error:
                if (lost := lost + 1) > 1 or not self.reads or error.code != "TOOL_ERROR":
                    raise

    async def _once(self, params: dict[str, Any]) -> Message:
        (session, operation), caller = await self._find(), self.caller
        self._transport = session.transport
        headers = operation.headers_for(self._arguments)
        try:
            async with asyncio.timeout(self._seconds) as caller.idle_timeout:
                return await session.call(params, caller, headers, as_task=operation.needs_task)
        except TimeoutError:
            reason = f"The MCP server said nothing for {self._seconds:g} s (timeout_seconds)."
            raise Unanswered(reason, "TIMEOUT") from None
        finally:
            caller.idle_timeout = None
