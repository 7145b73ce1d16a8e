"""A call in the stateless revision, where a question ends the request and the answer starts one.

A call that waits for approval has not run, so the next round just calls again. A tool that has a
question is in the middle of its work, and must not be run twice. Its call stays open here, and if
the answer reaches another replica, what the call comes to next goes there through the store.
"""

import asyncio
import contextlib
import time
from typing import Any, Literal

from toolcrib import (
    ErrorCode,
    InvalidRequestError,
    ToolcribError,
    ToolEvent,
    ToolResult,
    UnavailableError,
)
from toolcrib._formats import json_text
from toolcrib_server.api.api import Api
from toolcrib_server.call.call import Call
from toolcrib_server.doors.admission import internal_error
from toolcrib_server.doors.mcp import messages
from toolcrib_server.doors.mcp.attempt import Attempt
from toolcrib_server.doors.mcp.exchange import Result
from toolcrib_server.doors.mcp.forms import Question
from toolcrib_server.doors.mcp.results import render_whole
from toolcrib_server.doors.tokens import seal, unseal
from toolcrib_server.tasks import Tasks

_LATE_SECONDS = 600
"""How long what a call came to is kept for an answer that is late."""

_SLACK_SECONDS = 10
_NOT_THIS_CALLS = (
    "The requestState is not for this call, or is from an earlier session. "
    "Call without it, but if the tool had begun, first check what it did."
)


async def _binding(attempt: Attempt) -> str:
    """Request state is good for one user's call of one tool with one set of arguments."""
    exchange, processes = attempt.exchange, attempt.api.shares.processes
    digest = await processes.read(messages.digest, attempt.arguments_json)
    return json_text.dumps(["state", exchange.caller.id, exchange.session_id, attempt.path, digest])


async def _input_required(
    attempt: Attempt, kind: Literal["approval", "question"], question: Question, seconds: float
) -> Result:
    facts = [kind, question.id, question.key, time.time() + seconds]
    state = seal(attempt.api.sealer, facts, await _binding(attempt))
    return question.input_required() | {"requestState": state}


def _responses(attempt: Attempt) -> dict[str, dict[str, Any]]:
    return attempt.params.get("inputResponses") or {}


class _LastingCall:
    """A call that may outlive its request. It answers whichever request waits for it."""

    def __init__(self, attempt: Attempt, call: Call, parked: dict[str, "_LastingCall"]) -> None:
        self.attempt = attempt
        """The latest round."""
        self.call = call
        self._parked = parked
        self._question_id = ""
        self._unasked = {} if attempt.params.get("requestState") else dict(_responses(attempt))
        """Answers that came ahead of their questions."""
        self._waiter: asyncio.Future[None] | None = None

    def attach(self, attempt: Attempt) -> asyncio.Future[None]:
        """The future ends once this round has its answer. Cancelling it cancels the call."""
        self.attempt = attempt
        self._parked.pop(self._question_id, None)
        waiter = self._waiter = asyncio.get_running_loop().create_future()
        waiter.add_done_callback(lambda _: self.call.cancel() if waiter.cancelled() else None)
        return waiter

    async def run(self) -> None:
        first = self.attempt
        try:
            with first.api.auth.watch(first.exchange.caller, first.exchange.recheck):
                result = await first.run(self.call, self._on_event)
                if approval := await first.approval_to_ask(result):
                    seconds = first.api.settings.limits.approval_seconds
                    step = await _input_required(first, "approval", approval, seconds)
                else:
                    step = await first.render(result)
                await self._hand_over(step)
        except ToolcribError as error:
            await self._fail(error)
        except Exception:
            await self._fail(internal_error(f"Call {self.call.id}"))
        finally:
            self._parked.pop(self._question_id, None)
            self.call.release()

    async def _on_event(self, event: ToolEvent) -> None:
        if event.kind != "elicit":
            if self._waiter:
                await self.attempt.relay.send(event)
            return
        question = Question.in_event(event)
        early = self._unasked.pop(question.key, None)
        if early is not None and not await self.attempt.problem_with(question, early):
            await self.attempt.answer(question, early)
        else:
            step = await _input_required(self.attempt, "question", question, self.call.time_left)
            await self._hand_over(step, question.id)

    async def _hand_over(self, step: Result, question_id: str = "") -> None:
        exchange, waiter, previous = self.attempt.exchange, self._waiter, self._question_id
        self._parked.pop(previous, None)
        self._question_id = question_id
        if question_id:
            self._parked[question_id] = self
        self._waiter = None
        if waiter is None:
            questions, text = self.attempt.api.questions, exchange.encode(step)
            await questions.leave_sequel(exchange.caller, previous, text, _LATE_SECONDS)
        elif not waiter.done():
            try:
                await exchange.finish(step)
            except BaseException:
                self._waiter = self._waiter or waiter  # So that `_fail` can still tell it.
                raise
            if not waiter.done():
                waiter.set_result(None)

    async def _fail(self, error: ToolcribError) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_exception(error)
        elif self._question_id:
            result = ToolResult(success=False, error_code=error.reason, error=str(error))
            with contextlib.suppress(UnavailableError):
                await self._hand_over(render_whole(result))


class Rounds:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._parked: dict[str, _LastingCall] = {}
        """By the question that each waits on."""
        self._calls = Tasks()

    async def serve(self, attempt: Attempt) -> None:
        if not (state := attempt.params.get("requestState")):
            return await self._start(attempt)
        facts = unseal(self._api.sealer, state, await _binding(attempt))
        if facts is None:
            raise InvalidRequestError(_NOT_THIS_CALLS)
        kind, asked_id, key, deadline = facts
        response = _responses(attempt).get(key)
        if kind == "question":
            return await self._resume(attempt, asked_id, response, deadline)
        if time.time() > deadline:
            raise InvalidRequestError("The requestState has expired. Call again without it.")
        if response is not None and not await attempt.decide(asked_id, response):
            attempt.exchange.can_be_asked = False  # The result then says where to approve.
        return await self._start(attempt, asked_id)

    async def close(self, grace: float) -> None:
        """Calls that were answered on another replica may finish."""
        for question_id, lasting in list(self._parked.items()):
            with contextlib.suppress(UnavailableError):
                if await self._open_question(lasting.attempt, question_id):
                    lasting.call.cancel()
        await self._calls.wait(grace)
        await self._calls.close()

    async def _start(self, attempt: Attempt, approval_id: str = "") -> None:
        lasting = _LastingCall(attempt, attempt.new_call(approval_id), self._parked)
        answered = lasting.attach(attempt)
        self._calls.start(lasting.run())
        await answered

    async def _resume(
        self, attempt: Attempt, question_id: str, response: dict[str, Any] | None, deadline: float
    ) -> None:
        question = await self._open_question(attempt, question_id)
        problem = await attempt.problem_with(question, response) if question and response else ""
        if question and (problem or not response):
            state = {"requestState": attempt.params["requestState"]}
            return await attempt.exchange.finish(question.input_required(problem) | state)
        lasting = self._parked.get(question_id)
        answered = lasting.attach(attempt) if lasting else None
        try:
            if question and response:
                await attempt.answer(question, response)
            await (answered or self._relay_sequel(attempt, question_id, deadline, bool(question)))
        finally:
            if answered:
                answered.cancel()

    async def _relay_sequel(
        self, attempt: Attempt, question_id: str, deadline: float, expected: bool
    ) -> None:
        exchange, questions = attempt.exchange, self._api.questions
        wait = max(deadline - time.time(), 0) + _SLACK_SECONDS if expected else 0
        if sequel := await questions.take_sequel(exchange.caller, question_id, wait):
            return await exchange.reply.result(sequel)
        lost = ToolResult(
            success=False,
            error_code=ErrorCode.CANCELLED,
            error="The call no longer waits for an answer. Check what it did before you repeat it.",
            outcome_unknown=True,
        )
        return await exchange.finish(render_whole(lost))

    async def _open_question(self, attempt: Attempt, question_id: str) -> Question | None:
        asked = await self._api.questions.find(attempt.exchange.caller, question_id)
        return Question(asked.id, asked.message, asked.schema or {}) if asked else None
