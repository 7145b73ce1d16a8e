"""One libpq connection in pipeline mode, driven by the event loop.

An *exchange* is one round trip: queued commands, at most one statement whose result is wanted,
more commands, and a Sync. Everything goes by the extended protocol, under which the server itself
refuses a text that holds two statements.
"""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import psutil
from psycopg import OperationalError, pq
from psycopg.conninfo import make_conninfo
from psycopg.pq.abc import PGcancelConn, PGconn, PGresult

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.postgres._errors import server_error, warning_in
from toolcrib_worker.toolkits.sql._connecting import ConnectError
from toolcrib_worker.toolkits.sql._errors import (
    MAX_WARNINGS,
    ConnectionLostError,
    ServerError,
    invalid,
)

CHUNK_ROWS = 8
"""Rows that libpq hands over at once. Until it has so many, those that have come are held back."""
MAX_CHUNK_ROWS = 256
"""For a reader that needs them all anyway. More would save little."""

_MAX_CHUNK_BYTES = (CHUNK_ROWS + 4) * 16 * 1024 * 1024
"""Past this, a chunk holds rows that no result could carry, so there is no use in reading on."""
_UNMEASURED_READS = 2
"""Nearly every result is complete after so many reads, and is spared the cost of measuring."""
_TLS_RECHECK_SECONDS = 0.05
"""Older releases of libpq can leave the end of a reply inside OpenSSL, where no socket shows it."""

MORE_ROWS = pq.ExecStatus.TUPLES_CHUNK.value
_ERROR = pq.ExecStatus.FATAL_ERROR.value
_SYNC = pq.ExecStatus.PIPELINE_SYNC.value
_COPY = {pq.ExecStatus.COPY_IN.value, pq.ExecStatus.COPY_OUT.value, pq.ExecStatus.COPY_BOTH.value}
_OK = pq.ConnStatus.OK.value
_IDLE = pq.TransactionStatus.IDLE.value


class Bound(NamedTuple):
    """A statement with its parameters as text, and their types (0 lets the server choose)."""

    sql: bytes
    values: Sequence[bytes | None] | None = None
    types: Sequence[int] | None = None


class Wire:
    def __init__(self, pg: PGconn) -> None:
        pg.nonblocking = 1
        pg.enter_pipeline_mode()
        self._pg = pg
        self._socket = pg.socket
        self._tls = pg.ssl_in_use
        self._loop = asyncio.get_running_loop()
        self._queued: list[bytes] = []
        self._unsent = False
        self._watching = False
        self._waiter: asyncio.Future[None] | None = None
        self._reads = 0
        self._growth = 0
        self.backend_pid = pg.backend_pid
        self.exchanges = 0
        """How many have been sent and not yet read to their end."""
        self.closed = False
        self.warnings: list[str] = []
        pg.notice_handler = partial(_note_warning, self.warnings)

    def reported(self, setting: bytes) -> bytes | None:
        """One of the settings that the server announces."""
        return self._pg.parameter_status(setting)

    @property
    def in_transaction(self) -> bool:
        return self._pg.transaction_status != _IDLE

    def queue(self, *commands: bytes) -> None:
        """Have these commands open the next exchange."""
        self._queued += commands

    async def run(self, *commands: bytes) -> None:
        """An exchange of commands alone."""
        self._send(commands)
        await self.finish()

    async def start(
        self,
        statement: Bound,
        then: Sequence[bytes] = (),
        regardless: Sequence[bytes] = (),
        chunk_rows: int = CHUNK_ROWS,
        name: bytes = b"",
    ) -> None:
        """Send an exchange and read up to the statement's results, which `result` then gives.

        An error skips the commands in `then`. Those in `regardless` are a second exchange, sent at
        once so that a pooler keeps both on one server. `name` is a prepared statement's.
        """
        ahead = len(self._queued)
        if name:
            self._send(then, lambda: self._pg.send_query_prepared(name, statement.values))
        else:
            self._send(then, lambda: self._pg.send_query_params(*statement))
        if regardless:
            self._send(regardless)
        if ahead:
            await self._skip(ahead)
        try:
            self._pg.set_chunked_rows_mode(chunk_rows)
        except OperationalError:
            raise self._lost() from None

    async def describe(self, statement: Bound, name: bytes = b"") -> PGresult:
        """An exchange that gives a statement's parameter and column types without running it.

        With a `name`, the statement stays prepared.
        """

        def request() -> None:
            self._pg.send_prepare(name, statement.sql, statement.types)
            self._pg.send_describe_prepared(name)

        ahead = len(self._queued) + 1
        self._send((), request)
        await self._skip(ahead)
        description = await self.result()
        await self.finish()
        return description

    async def result(self) -> PGresult:
        """The next result. Raises what the server refused."""
        pg = self._pg
        while True:
            while pg.is_busy():
                await self._until_ready()
                self._reads += 1
                (self._read if self._reads <= _UNMEASURED_READS else self._read_and_measure)()
            self._reads = self._growth = 0
            result = pg.get_result()
            if result is None:  # The end of one command's results.
                if pg.status != _OK:
                    raise self._lost()
                continue
            status = result.status
            if status == _SYNC:
                self.exchanges -= 1
            elif status == _ERROR:
                raise self._failure(result)
            elif status in _COPY:
                self.close()
                raise invalid("COPY to or from the client cannot be used. Use SELECT or INSERT.")
            return result

    async def finish(self) -> None:
        """Read to the end of the exchange."""
        while (await self.result()).status != _SYNC:
            pass
        while self._pg.notifies():  # libpq would keep them for ever.
            pass

    async def drain(self) -> None:
        """Discard whatever is still to come, errors included."""
        self._queued.clear()
        while self.exchanges:
            try:
                await self.finish()
            except ServerError:
                continue

    async def cancel(self) -> None:
        """Ask the server to stop the statement. On return, the request cannot hit a later one."""
        try:
            request = self._pg.cancel_conn()
            try:
                request.start()
                await _poll(request, request.poll)
            finally:
                request.finish()
        except OperationalError:
            raise self._lost() from None

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._unwatch()
            self._pg.finish()

    def _send(self, commands: Iterable[bytes], middle: Callable[[], None] | None = None) -> None:
        pg = self._pg
        queued, self._queued = self._queued, []
        try:
            for command in queued:
                pg.send_query_params(command, None)
            if middle:
                middle()
            for command in commands:
                pg.send_query_params(command, None)
            pg.pipeline_sync()
            self._unsent = bool(pg.flush())
        except OperationalError:
            raise self._lost() from None
        self.exchanges += 1

    async def _skip(self, commands: int) -> None:
        for _ in range(commands):
            await self.result()
            self._pg.get_result()  # The None that ends it, which moves libpq on to the next.

    async def _until_ready(self) -> None:
        self._waiter = self._loop.create_future()
        self._watch()
        if self._unsent:
            self._loop.add_writer(self._socket, self._wake)
        recheck = self._loop.call_later(_TLS_RECHECK_SECONDS, self._wake) if self._tls else None
        try:
            await self._waiter
        finally:
            self._waiter = None
            if recheck:
                recheck.cancel()
            if self._unsent:
                self._loop.remove_writer(self._socket)

    def _read(self) -> None:
        try:
            self._pg.consume_input()
            self._unsent = self._unsent and bool(self._pg.flush())
        except OperationalError:
            raise self._lost() from None

    def _read_and_measure(self) -> None:
        """libpq buffers whole rows, be each a gigabyte, and does not say how much it holds."""
        process = psutil.Process()
        before = process.memory_info().rss
        self._read()
        self._pg.is_busy()  # This is what copies rows out of the buffer.
        self._growth += process.memory_info().rss - before
        if self._growth > _MAX_CHUNK_BYTES:
            self.close()
            raise ToolError(
                "The rows are far larger than the 16 MiB that a result may hold. Select less.",
                code="TOO_LARGE",
            )

    def _wake(self) -> None:
        if self._waiter is None:
            self._unwatch()  # Nobody reads, so the socket fills and the server waits.
        elif not self._waiter.done():
            self._waiter.set_result(None)

    def _watch(self) -> None:
        """The socket stays watched between calls, and then this costs no system call."""
        self._watching = True
        try:
            self._loop.add_reader(self._socket, self._wake)
        except RuntimeError:  # After it has reported an error once, uvloop closes its watcher.
            self._loop.remove_reader(self._socket)
            self._loop.add_reader(self._socket, self._wake)

    def _unwatch(self) -> None:
        if self._watching:
            self._watching = False
            self._loop.remove_reader(self._socket)

    def _failure(self, result: PGresult) -> ToolError:
        severity = result.error_field(pq.DiagnosticField.SEVERITY_NONLOCALIZED)
        severity = severity or result.error_field(pq.DiagnosticField.SEVERITY)
        if severity == b"ERROR" and result.error_field(pq.DiagnosticField.SQLSTATE):
            return server_error(result)
        return self._lost(result.error_message)

    def _lost(self, reason: bytes = b"") -> ConnectionLostError:
        reason = reason or self._pg.error_message
        # At once: libpq may have closed the socket, and its number may be given out again.
        self.close()
        return ConnectionLostError("PostgreSQL", reason.decode(errors="replace"))


def _note_warning(warnings: list[str], notice: PGresult) -> None:
    if len(warnings) < MAX_WARNINGS and (text := warning_in(notice)):
        warnings.append(text)


async def open_wire(keywords: Mapping[str, str], seconds: float) -> Wire:
    pg = pq.PGconn.connect_start(make_conninfo(**keywords).encode())
    try:
        async with asyncio.timeout(seconds):
            if pg.status != pq.ConnStatus.BAD and await _poll(pg, pg.connect_poll):
                return Wire(pg)
        # With `prefer`, libpq reports its attempts with and without TLS one after the other.
        attempts = pg.error_message.decode(errors="replace").replace("\n\t", ". ").splitlines()
        causes = dict.fromkeys(" ".join(attempt.split()) for attempt in attempts)
        reason = "; ".join(causes) or "no reason was given"
    except TimeoutError:
        reason = f'"{keywords.get("host", "")}" did not answer within {seconds:g} s'
    except BaseException:
        pg.finish()
        raise
    pg.finish()
    raise ConnectError("PostgreSQL", reason)


async def _poll(connection: PGconn | PGcancelConn, step: Callable[[], int]) -> bool:
    """Take a new connection through its handshake. Says whether that succeeded."""
    loop = asyncio.get_running_loop()
    status: int = pq.PollingStatus.WRITING
    while status in (pq.PollingStatus.READING, pq.PollingStatus.WRITING):
        socket, ready = connection.socket, asyncio.Event()  # Each step may change the socket.
        reading = status == pq.PollingStatus.READING
        (loop.add_reader if reading else loop.add_writer)(socket, ready.set)
        try:
            await ready.wait()
        finally:
            (loop.remove_reader if reading else loop.remove_writer)(socket)
        status = step()
    return status == pq.PollingStatus.OK
