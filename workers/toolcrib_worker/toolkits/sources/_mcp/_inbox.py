"""What a server says and asks of its own accord, and which call that belongs to."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any

from toolcrib_worker import ToolError
from toolcrib_worker._formats import Message, as_id, member, text_at
from toolcrib_worker.toolkits.sources._mcp._caller import Caller, write_log

DOUBT_SECONDS = 30
"""How long a call that was given up is taken to be running still, unless it is answered."""

_MAX_TASKS = 256
_METHOD_NOT_FOUND = -32601
_UNKNOWN_CALL = (
    "The server did not say which call it was for, and another was running or had just been "
    "cancelled. Call again when this is the only one."
)


class Inbox:
    def __init__(
        self,
        tell: Callable[[Message], Awaitable[None]],
        logger: logging.Logger,
        on_tools_changed: Callable[[], None],
        on_subscribed: Callable[[], None],
    ) -> None:
        self._tell = tell
        self._logger = logger
        self._on_tools_changed = on_tools_changed
        self._on_subscribed = on_subscribed
        self._callers: dict[str, Caller] = {}
        self._given_up: dict[object, float] = {}
        """When each request that was given up stops being in doubt, oldest first."""
        self._questions: dict[object, tuple[Caller, asyncio.Task[Any]]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closed = False

    @contextlib.contextmanager
    def serving(self, caller: Caller) -> Iterator[None]:
        self._callers[caller.token] = caller
        try:
            yield
        finally:
            del self._callers[caller.token]
            for asked, question in self._questions.values():
                if asked is caller:
                    question.cancel()

    def give_up(self, request: Message) -> None:
        self._forget_old_doubts()
        self._given_up[request.id] = time.monotonic() + DOUBT_SECONDS

    def send_soon(self, message: Message) -> None:
        self._start(self._send(message))

    def receive(self, message: Message) -> None:
        """Take what came on a stream that all calls share."""
        if message.method != "elicitation/create":
            self.receive_for(None, message)
            return
        self._forget_old_doubts()
        caller = next(iter(self._callers.values())) if len(self._callers) == 1 else None
        if caller and self._given_up:
            caller.declined, caller = _UNKNOWN_CALL, None
        self.receive_for(caller, message)

    def receive_for(self, caller: Caller | None, message: Message) -> None:
        """Take what is known to come of this caller's request, or of none."""
        params = message.params
        if not message.method:
            self._given_up.pop(message.id, None)
        elif message.id is not None:
            self._answer(caller, message)
        elif message.method == "notifications/progress":
            if meant := self._callers.get(text_at(params, "progressToken")):
                meant.progress(params)
        elif message.method == "notifications/message":
            write_log(caller.ctx.logger if caller else self._logger, params)
        elif message.method == "notifications/tools/list_changed":
            self._on_tools_changed()
        elif message.method == "notifications/subscriptions/acknowledged":
            self._on_subscribed()
        elif message.method == "notifications/cancelled":
            request_id = as_id(member(params, "requestId"))
            if withdrawn := self._questions.get(request_id):
                withdrawn[1].cancel()

    async def close(self) -> None:
        self._closed = True  # A cancelled question would start a task for its reply.
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _answer(self, caller: Caller | None, request: Message) -> None:
        def reply(**outcome: Any) -> None:
            self.send_soon(Message.of(id=request.id, **outcome))

        def answered(question: asyncio.Task[Any]) -> None:
            del self._questions[request.id]
            reply(result={"action": "cancel"} if question.cancelled() else question.result())

        if request.method == "ping":
            reply(result={})
        elif request.method != "elicitation/create":
            reply(error={"code": _METHOD_NOT_FOUND, "message": "This client does not offer that."})
        elif caller is None or request.id in self._questions:
            self._logger.warning("A question was declined. %s", _UNKNOWN_CALL)
            reply(result={"action": "decline"})
        elif question := self._start(caller.ask(request.params)):
            self._questions[request.id] = caller, question
            question.add_done_callback(answered)

    async def _send(self, message: Message) -> None:
        with contextlib.suppress(ToolError, TimeoutError):  # The calls will find out.
            async with asyncio.timeout(DOUBT_SECONDS):
                await self._tell(message)

    def _start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any] | None:
        if self._closed or len(self._tasks) >= _MAX_TASKS:
            work.close()
            return None
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _forget_old_doubts(self) -> None:
        now = time.monotonic()
        while self._given_up and self._given_up[oldest := next(iter(self._given_up))] <= now:
            del self._given_up[oldest]
