"""A bridge's life: each message of the editor's goes to the gateway, until its input ends."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Coroutine
from typing import Any

from toolcrib._bridge.changes import follow_conversation, follow_subscription
from toolcrib._bridge.database import Database
from toolcrib._bridge.gateway import Gateway
from toolcrib._bridge.handshake import INITIALIZED
from toolcrib._bridge.stdio import Stdio
from toolcrib._bridge.upstream import Upstream
from toolcrib._bridge.wire import Wire
from toolcrib._formats.jsonrpc import CANCELLED, Malformed, Message, RequestId, as_id
from toolcrib._protocol.errors import ToolcribError

log = logging.getLogger(__name__)

MAX_OPEN_REQUESTS = 1024
_MAX_CONNECTIONS = 128
"""macOS gives a process 256 descriptors."""

_LISTEN = "subscriptions/listen"
_LAST_ANSWERS_SECONDS = 1.0
_FAREWELL_SECONDS = 0.8
"""With the last answers, under the two seconds after which clients send SIGTERM."""

Task = asyncio.Task[None]


class Relay:
    def __init__(self, gateway: Gateway, wire: Wire, database: Database | None) -> None:
        self._gateway = gateway
        self._wire = wire
        self._database = database
        self._editor = Stdio()
        self._upstream = Upstream(gateway, wire)
        self._tasks: set[Task] = set()
        self._requests: dict[RequestId | None, Task] = {}
        self._streams: set[Task] = set()
        """The tasks that never end by themselves."""
        self._conversation_stream: Task | None = None
        self._questions: dict[RequestId | None, RequestId | None] = {}
        """The gateway's open questions to the editor, each with the request that it is part of."""
        self._in_line: Task | None = None
        """The last message that later ones must not overtake."""
        self._connections = asyncio.Semaphore(_MAX_CONNECTIONS)

    async def run(self) -> None:
        reading = self._start(self._read())
        for stopper in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(stopper, reading.cancel)
        self._start(self._warm_up())
        await asyncio.wait([reading])
        for stream in self._streams:
            stream.cancel()
        if self._requests:
            await asyncio.wait(self._requests.values(), timeout=_LAST_ANSWERS_SECONDS)
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        for farewell in (self._upstream.leave, self._gateway.close, self._wire.close):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(farewell(), _FAREWELL_SECONDS)

    def _start(self, work: Coroutine[Any, Any, None]) -> Task:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: Task) -> None:
        self._tasks.discard(task)
        self._streams.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("%s", error, exc_info=None if isinstance(error, ToolcribError) else error)

    async def _warm_up(self) -> None:
        await self._gateway.route()

    async def _read(self) -> None:
        while True:
            try:
                if (message := await self._editor.read()) is None:
                    return
            except Malformed as fault:
                await self._editor.write(Message.error(None, str(fault), fault.code))
                continue
            if message.is_request:
                await self._take_request(message)
            else:
                self._take_notice(message)

    async def _take_request(self, request: Message) -> None:
        if request.method == "ping" and not request.revision:  # It must start no gateway.
            return await self._editor.write(Message.of(id=request.id, result={}))
        if len(self._requests) >= MAX_OPEN_REQUESTS:
            reason = f"{MAX_OPEN_REQUESTS:,} requests are unanswered. Wait, or cancel some."
            return await self._editor.write(Message.error(request.id, reason))

        def forget(task: Task) -> None:
            if self._requests.get(request.id) is task:
                del self._requests[request.id]
            # A call that was cancelled or cut short must not leave its dialog open.
            for question in [q for q, part_of in self._questions.items() if part_of == request.id]:
                del self._questions[question]
                withdrawal = Message.of(method=CANCELLED, params={"requestId": question})
                self._start(self._editor.write(withdrawal))

        task = self._requests[request.id] = self._start(self._answer(request, self._in_line))
        task.add_done_callback(forget)
        if request.method == "initialize":
            self._in_line = task
        elif request.method == _LISTEN:
            self._streams.add(task)
        return None

    def _take_notice(self, message: Message) -> None:
        if not message.method:
            self._questions.pop(message.id, None)
        # Closing its connection is what cancels a stateless request.
        if message.method == CANCELLED and (
            task := self._requests.get(as_id(message.param("requestId")))
        ):
            task.cancel()
        telling = self._start(self._tell(message, self._in_line))
        if message.method == INITIALIZED:
            self._in_line = telling
            if self._conversation_stream:
                self._conversation_stream.cancel()
            self._conversation_stream = self._start(self._follow(telling))
            self._streams.add(self._conversation_stream)

    async def _tell(self, message: Message, earlier: Task | None) -> None:
        await _after(earlier)
        await self._upstream.tell(message)

    async def _follow(self, earlier: Task) -> None:
        await _after(earlier)
        if self._upstream.handshake.conversation:
            await follow_conversation(self._upstream, self._editor.write)

    async def _answer(self, request: Message, earlier: Task | None) -> None:
        await _after(earlier)
        try:
            if request.method == _LISTEN:
                await follow_subscription(self._upstream, request, self._editor.write)
            else:
                async with self._connections:
                    await self._ask(request)
        except Exception as error:
            known = isinstance(error, ToolcribError)
            reason = str(error) if known else "`toolcrib mcp` failed. The editor's log says why."
            await self._editor.write(Message.error(request.id, reason))
            raise

    async def _ask(self, request: Message) -> None:
        database = self._database

        async def deliver(message: Message) -> None:
            if message.is_request:
                self._questions[message.id] = request.id
            elif message.method == CANCELLED:
                self._questions.pop(as_id(message.param("requestId")), None)
            await self._editor.write(database.amend(request, message) if database else message)

        if database and database.is_called_by(request):
            await self._gateway.route()
            if reply := await database.answer(request):
                return await deliver(reply)
        return await self._upstream.ask(request, deliver)


async def _after(earlier: Task | None) -> None:
    if earlier and not earlier.done():
        await asyncio.wait([earlier])
