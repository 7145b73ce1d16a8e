"""A call in the 2025 revisions, where a question is a request on the call's own stream."""

import asyncio
import contextlib
import secrets
from typing import Any

from toolcrib import ToolEvent
from toolcrib_server.doors.mcp import forms
from toolcrib_server.doors.mcp.attempt import Attempt
from toolcrib_server.doors.mcp.exchange import Exchange
from toolcrib_server.doors.mcp.forms import Question
from toolcrib_server.tasks import Tasks

_MAX_TRIES = 3


async def call_and_ask(attempt: Attempt) -> None:
    exchange, approval_id = attempt.exchange, ""
    questions = Tasks()  # Waiting for an answer must not hold back the call's other events.

    async def on_event(event: ToolEvent) -> None:
        if event.kind == "elicit":
            questions.start(_put(attempt, Question.in_event(event)))
        else:
            await attempt.relay.send(event)

    while True:
        with attempt.new_call(approval_id) as call:
            try:
                result = await attempt.run(call, on_event)
            finally:
                await questions.close()
            if approval := await attempt.approval_to_ask(result):
                approval_id, response = approval.id, {}
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(attempt.api.settings.limits.approval_seconds):
                        response = await _ask(exchange, approval.params())
                if await attempt.decide(approval_id, response):
                    continue
            return await exchange.finish(await attempt.render(result))


async def _put(attempt: Attempt, question: Question) -> None:
    problem = ""
    for _ in range(_MAX_TRIES):
        response = await _ask(attempt.exchange, question.params(problem))
        if not (problem := await attempt.problem_with(question, response)):
            return await attempt.answer(question, response)
    return await attempt.answer(question, {"action": "cancel"})


async def _ask(exchange: Exchange, params: dict[str, Any]) -> dict[str, Any]:
    session, reply = exchange.mcp_session, exchange.reply
    assert session is not None
    if not session.can_be_asked:  # The gateway has begun to stop since the call came.
        return {}
    request_id = f"ask_{secrets.token_hex(8)}"
    answered = session.asked[request_id] = asyncio.Future[dict[str, Any]]()
    try:
        await reply.notify(forms.METHOD, params, request_id)
        return await answered
    except asyncio.CancelledError:
        await reply.notify("notifications/cancelled", {"requestId": request_id})
        raise
    finally:
        del session.asked[request_id]
