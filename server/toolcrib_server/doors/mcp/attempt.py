"""One `tools/call` request on its way through the pipeline, in any revision."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from toolcrib import (
    ErrorCode,
    InvalidRequestError,
    NotFoundError,
    PermissionDeniedError,
    ToolEvent,
    ToolResult,
)
from toolcrib._formats import json_text
from toolcrib._schemas import aliases
from toolcrib_server.api.api import Api
from toolcrib_server.call.call import Call, CallRequest
from toolcrib_server.catalog.entry import Target
from toolcrib_server.doors.mcp.definitions import input_schema
from toolcrib_server.doors.mcp.events import Relay
from toolcrib_server.doors.mcp.exchange import Exchange, Result
from toolcrib_server.doors.mcp.forms import Question, action_in
from toolcrib_server.doors.mcp.results import render
from toolcrib_server.doors.mcp.sources import readable
from toolcrib_server.refusal import Refusal


@dataclass(slots=True)
class Attempt:
    api: Api
    exchange: Exchange
    params: dict[str, Any]
    target: Target
    arguments_json: str
    direct: bool
    """False if the client reached the tool through `call_tool`."""
    relay: Relay
    refusal: Refusal | None = None
    """Ends the call at once, as when the person declined an approval that was past denying."""

    @property
    def path(self) -> str:
        return self.target.path

    def new_call(self, approval_id: str = "") -> Call:
        request = CallRequest(
            self.path,
            self.arguments_json,
            self.exchange.session_id,
            approval_id=approval_id,
            answers_questions=self.exchange.can_be_asked,
            over_mcp=True,
        )
        if self.api.pipeline.tracer:
            self.exchange.trace(request, self.params)
        call = self.api.pipeline.new_call(self.exchange.caller, request)
        call.enough_bytes = 4 * self.api.settings.limits.result_chars
        if self.refusal:
            call.interrupt(self.refusal)
        return call

    async def run(self, call: Call, on_event: Callable[[ToolEvent], Awaitable[None]]) -> ToolResult:
        async def send(events: list[ToolEvent]) -> None:
            for event in events:
                await on_event(event)

        if self.relay.wanted or self.exchange.can_be_asked:
            return await self.api.pipeline.follow(call, send)
        return await self.api.pipeline.run(call)

    async def render(self, result: ToolResult) -> Result:
        max_chars, processes = self.api.settings.limits.result_chars, self.api.shares.processes
        tool, version = self.target.tool, self.exchange.version
        if result.error and result.error_code == ErrorCode.INVALID_ARGUMENTS:
            listed = await input_schema(tool, processes)
            result.error = aliases.explain(result.error, listed.aliases)
        result.content = [readable(self.target.entry, part) for part in result.content]
        return await render(result, tool if self.direct else None, version, max_chars, processes)

    async def approval_to_ask(self, result: ToolResult) -> Question | None:
        """The question to put, if the result waits for the person at this client."""
        if result.error_code != ErrorCode.APPROVAL_REQUIRED or not self.exchange.can_be_asked:
            return None
        approval = await self.api.inbox.get(self.exchange.caller, result.approval_id or "")
        return Question.about(approval) if approval.can_approve else None

    async def decide(self, approval_id: str, response: dict[str, Any]) -> bool:
        """False if the person dismissed the question, which leaves the approval open."""
        if (action := action_in(response)) == "cancel":
            return False
        caller = self.exchange.caller
        try:
            await self.api.inbox.decide(caller, approval_id, approve=action == "accept")
        except (InvalidRequestError, NotFoundError, PermissionDeniedError):
            # It was used meanwhile, or has expired. After a yes the next call says so, but after
            # a no it might find another approval, and run.
            if action == "decline":
                self.refusal = Refusal(ErrorCode.APPROVAL_DENIED, f"{caller.name} denied the call.")
        return True

    async def problem_with(self, question: Question, response: dict[str, Any]) -> str:
        """Why the answer would be refused, if it would."""
        schema_json = json_text.dumps(question.schema) if question.schema else ""
        try:
            if action_in(response) == "accept":
                await self.api.questions.check(schema_json, question.content_json(response))
        except InvalidRequestError as error:
            return str(error)
        return ""

    async def answer(self, question: Question, response: dict[str, Any]) -> None:
        action, content_json = action_in(response), question.content_json(response)
        with contextlib.suppress(NotFoundError):  # It was answered elsewhere, or its call ended.
            await self.api.questions.answer(self.exchange.caller, question.id, action, content_json)
