"""A server that is a program, and speaks on its standard input and output."""

import asyncio
import re
import sys
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, Self

from toolcrib_worker import Context
from toolcrib_worker._formats import Message
from toolcrib_worker.toolkits.sources._mcp import _program
from toolcrib_worker.toolkits.sources._mcp._toolkit import McpSettings
from toolcrib_worker.toolkits.sources._mcp._transport import (
    MAX_MESSAGE_BYTES,
    NotTaken,
    Receive,
    Stale,
    Unanswered,
    read_messages,
    too_large,
)

_EDGE_BYTES = 200
_VERSION = rb'\s*"jsonrpc"\s*:\s*"2\.0"\s*'
_ID_FIRST = re.compile(rb'\s*\{(?:%s,)?\s*"id"\s*:\s*(\d+)\s*,(?!\s*"method")' % _VERSION)
_ID_LAST = re.compile(rb'"id"\s*:\s*(\d+)\s*(?:,%s)?\}\s*$' % _VERSION)
_MAX_PRINTED_BYTES = 4000
_TAIL_LINES = 20
_LAST_WORDS_SECONDS = 0.5


class Lines:
    """Splits a stream into lines. Of one that is too long it keeps only the ends."""

    def __init__(
        self,
        on_line: Callable[[bytearray], None],
        on_too_long: Callable[[bytes, bytes], None],
        limit: int,
    ) -> None:
        self._on_line = on_line
        self._on_too_long = on_too_long
        self._limit = limit
        self._line = bytearray()
        self._head: bytes | None = None

    def feed(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._add(end)
            line, head, self._line, self._head = self._line, self._head, bytearray(), None
            if head is None:
                self._on_line(line)
            else:
                self._on_too_long(head, bytes(line))
        self._add(rest)

    def _add(self, data: bytes) -> None:
        self._line += data
        if self._head is None and len(self._line) > self._limit:
            self._head = bytes(self._line[:_EDGE_BYTES])
        if self._head is not None:
            self._line = self._line[-_EDGE_BYTES:]


class _Reader(asyncio.Protocol):
    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self.ended: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    def data_received(self, data: bytes) -> None:
        self._lines.feed(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._lines.feed(b"\n")
        self.ended.set_result(None)


class StdioTransport:
    is_remote = False
    _stdin: asyncio.WriteTransport

    def __init__(self, settings: McpSettings, receive: Receive) -> None:
        self.revision = ""
        self._receive = receive
        self._waiting: dict[object, asyncio.Future[Message]] = {}
        self._output = _Reader(Lines(self._take_line, self._take_long_line, MAX_MESSAGE_BYTES))
        self._errors = _Reader(Lines(self._print, self._print_long_line, _MAX_PRINTED_BYTES))
        self._tail: deque[str] = deque(maxlen=_TAIL_LINES)
        self._pipes: list[asyncio.BaseTransport] = []
        self._watchers: list[asyncio.Task[Any]] = []
        self._process = _program.start(settings)

    @classmethod
    async def open(cls, settings: McpSettings, receive: Receive) -> Self:
        """Raises `Unreachable`."""
        self, loop = cls(settings, receive), asyncio.get_running_loop()
        process, read = self._process, loop.connect_read_pipe
        try:
            self._stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
            self._pipes.append(self._stdin)
            self._pipes.append((await read(lambda: self._output, process.stdout))[0])
            self._pipes.append((await read(lambda: self._errors, process.stderr))[0])
        except BaseException:
            await self.close()
            raise
        exited = asyncio.create_task(asyncio.to_thread(process.wait))
        self._watchers = [exited, asyncio.create_task(self._fail_at_the_end(exited))]
        return self

    async def ask(
        self, request: Message, ctx: Context | None, headers: Mapping[str, str], receive: Receive
    ) -> Message:
        await self.tell(request, ctx)
        response = self._waiting[request.id] = asyncio.Future[Message]()
        try:
            return await response
        finally:
            del self._waiting[request.id]

    async def tell(self, message: Message, ctx: Context | None) -> None:
        if self._stdin.is_closing() or self._output.ended.done() or self._watchers[0].done():
            await asyncio.wait(self._watchers, timeout=_LAST_WORDS_SECONDS)
            raise Stale(self._how_it_ended())
        if self._stdin.get_write_buffer_size() > MAX_MESSAGE_BYTES:
            reason = "The MCP server is not reading its input. Try again later."
            raise NotTaken(reason, code="OVERLOADED", retryable=True)
        self._stdin.write(message.encode() + b"\n")

    async def listen(self, on_open: Callable[[], None]) -> None:
        on_open()

    def explain(self, text: str, *, starting: bool = False) -> str:
        # Later on, what it prints may hold what other callers sent.
        if starting and (tail := "\n".join(self._tail)):
            return f"{text}{_program.grant_hint(tail, starting=True)}\nIts last output:\n{tail}"
        return text + _program.grant_hint(text, starting=False)

    def scrub(self, text: str) -> str:
        return text  # A program's secrets are settings, which the gateway masks.

    async def close(self) -> None:
        family = _program.family_of(self._process)
        for stdin in self._pipes[:1]:
            stdin.close()
        try:
            await asyncio.to_thread(_program.end, self._process, family)
            await asyncio.gather(*self._watchers)
        finally:
            for pipe in self._pipes:
                pipe.close()

    async def _fail_at_the_end(self, exited: asyncio.Task[int]) -> None:
        """Either end may come without the other: a descendant can keep the pipe open."""
        ends = [exited, self._output.ended]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait([*ends, self._errors.ended], timeout=_LAST_WORDS_SECONDS)
        for response in self._waiting.values():
            if not response.done():
                response.set_exception(Unanswered(self._how_it_ended()))

    def _how_it_ended(self) -> str:
        if (status := self._process.returncode) is None:
            return "The MCP server closed its input or output."
        how = f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
        return f"The MCP server {how}."

    def _take_line(self, line: bytearray) -> None:
        if not (messages := read_messages(line)) and len(line) <= _MAX_PRINTED_BYTES:
            self._print(line)  # Many servers print a greeting.
        for message in messages:
            response = None if message.method else self._waiting.get(message.id)
            if response and not response.done():
                response.set_result(message)
            else:
                self._receive(message)

    def _take_long_line(self, head: bytes, tail: bytes) -> None:
        found = _ID_FIRST.match(head) or _ID_LAST.search(tail)
        if found and (response := self._waiting.get(int(found[1]))) and not response.done():
            response.set_exception(too_large())

    def _print(self, line: bytearray) -> None:
        if text := line.decode(errors="replace").rstrip():
            print(text, file=sys.stderr)
            self._tail.append(text)

    def _print_long_line(self, head: bytes, tail: bytes) -> None:
        """Not even a part, since the gateway would not know half a secret for one."""
        self._print(bytearray(b"[a long line]"))
