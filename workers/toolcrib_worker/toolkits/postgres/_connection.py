"""A database session: the conventions that values are read under, and leaving no trace in it."""

import asyncio
import itertools
from contextlib import suppress
from typing import Self

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.postgres._rows import Batch
from toolcrib_worker.toolkits.postgres._shared_session import commands_to_restore
from toolcrib_worker.toolkits.postgres._target import Target
from toolcrib_worker.toolkits.postgres._wire import Bound, Wire
from toolcrib_worker.toolkits.sql._pool import RECOVERY_SECONDS

_ABOUT_SESSION = Bound(
    b"SELECT pg_catalog.pg_backend_pid(), pg_catalog.current_setting('is_superuser'),"
    b" extract(epoch FROM pg_catalog.current_setting('statement_timeout')::interval),"
    b" pg_catalog.pg_is_in_recovery()"
)
_MAX_TIMEOUT_MS = 2**31 - 1
_SECONDS_BEFORE_CANCEL = 0.005
"""Cancelling costs the server a new process, so a statement that is nearly done may finish."""
_SECONDS_BETWEEN_CANCELS = 0.25
_TIMEOUT_SLACK_MS = 50
"""A session's timeout is left as it is while it is this close to the one that is wanted."""
_MAX_PREPARED = 256
_numbers = itertools.count()


def _conventions(wire: Wire, timezone: str | None, schemas: list[str]) -> list[bytes]:
    """For SET commands: after a query, a transaction could not choose its isolation level."""
    # Such a database may hold any bytes, and would fail a whole query over one that is not UTF-8.
    unencoded = wire.reported(b"server_encoding") == b"SQL_ASCII"
    settings = {
        "client_encoding": "SQL_ASCII" if unencoded else "UTF8",
        "standard_conforming_strings": "on",
        "array_nulls": "on",
        "DateStyle": "ISO",  # Only the output: the server's order of day and month stays.
        "IntervalStyle": "postgres",
        "TimeZone": timezone,  # Settings admit only a zone's name here.
        "extra_float_digits": "3",
        "bytea_output": "hex",
        "search_path": "', '".join(schema.replace("'", "''") for schema in schemas),
    }
    return [f"{name} = '{value}'".encode() for name, value in settings.items() if value]


class Connection:
    def __init__(self, wire: Wire, conventions: list[bytes]) -> None:
        self.wire = wire
        self.warnings = wire.warnings
        self.clean = True
        self.reused = False
        self.superuser = self.standby = False
        self.direct = False
        """Behind a pooler, each transaction may be in another session, which others share."""
        self._max_timeout_ms = _MAX_TIMEOUT_MS
        self._for_session = [b"SET SESSION " + setting for setting in conventions]
        self._for_transaction = [b"SET LOCAL " + setting for setting in conventions]
        self._read_only_ms = 0
        """The session's own timeout, while the session is read-only for prepared reads."""
        self._prepared: dict[tuple[bytes, tuple[int, ...]], bytes] = {}
        self.reset: tuple[bytes, ...] = ()
        """Commands that undo what the current call does to the session."""

    @classmethod
    async def open(cls, target: Target, timezone: str | None) -> Self:
        wire = await target.connect()
        connection = cls(wire, _conventions(wire, timezone, target.schemas))
        try:
            await connection._greet()
        except BaseException:
            wire.close()
            raise
        return connection

    async def _greet(self) -> None:
        wire = self.wire
        wire.queue(b"BEGIN READ ONLY", *self._for_transaction)
        await wire.start(_ABOUT_SESSION, then=[b"ROLLBACK"])
        pid, superuser, timeout, standby = (await Batch().read_all(wire)).texts()
        await wire.finish()
        self.superuser, self.standby = superuser == "on", standby == "t"
        self._max_timeout_ms = round(float(timeout) * 1000) or _MAX_TIMEOUT_MS
        self.direct = int(pid) == wire.backend_pid  # A pooler makes up the number it announces.
        if self.direct:
            await wire.run(*self._for_session)
            self._for_transaction = []

    def close(self) -> None:
        self.wire.close()

    async def make_read_only(self, seconds: float) -> None:
        """Let a statement that only reads run with no transaction around it. Needs `direct`."""
        self.clean, self.reset = False, ()
        wanted = self._timeout_ms(seconds)
        if not self._read_only_ms or abs(wanted - self._read_only_ms) > _TIMEOUT_SLACK_MS:
            self._read_only_ms = wanted
            timeout = b"SET statement_timeout = %d" % wanted
            try:
                await self.wire.run(b"SET default_transaction_read_only = on", timeout)
            except BaseException:
                self.close()  # Which of the two states the session is in is unknown.
                raise

    async def prepared(self, statement: Bound) -> bytes:
        """The statement's name in this session."""
        key = statement.sql, tuple(statement.types or ())
        if key not in self._prepared:
            if len(self._prepared) >= _MAX_PREPARED:
                await self.forget_prepared()
            name = b"toolcrib_%d" % next(_numbers)
            await self.wire.describe(statement, name)
            self._prepared[key] = name
        return self._prepared[key]

    async def forget_prepared(self) -> None:
        self._prepared.clear()
        await self.wire.run(b"DEALLOCATE ALL")

    async def begin(self, seconds: float, *, read_only: bool, unchecked: str | None = None) -> None:
        """Open a transaction with the next exchange.

        `unchecked` is the SQL and parameters to come, if they may change the session in ways that
        a rollback does not undo.
        """
        self.clean, self.reset = False, ()
        opening = [b"BEGIN READ ONLY" if read_only else b"BEGIN"]
        if unchecked is not None and self.direct:
            if self._read_only_ms or self._prepared:
                self._read_only_ms, self._prepared = 0, {}
                await self.wire.run(b"RESET default_transaction_read_only", b"DEALLOCATE ALL")
            self.reset = (b"DISCARD ALL", *self._for_session)
        elif unchecked is not None:
            self.wire.queue(*opening)
            self.reset = await commands_to_restore(self.wire, unchecked)
            # This keeps the session, and lets the call still choose its isolation level.
            opening = [b"COMMIT AND CHAIN"]
        self.wire.queue(
            *opening,
            b"SET LOCAL statement_timeout = %d" % self._timeout_ms(seconds),
            *self._for_transaction,
        )

    def leave_transaction(self, seconds: float) -> None:
        """Have the next statement run outside the transaction. `reset` must follow it."""
        timeout = b"SET statement_timeout = %d" % self._timeout_ms(seconds)
        self.wire.queue(*self._for_session, timeout, b"COMMIT")

    async def conclude(self) -> None:
        """Read the replies to the tidying commands. Their failure is not the call's."""
        try:
            while self.wire.exchanges:
                await self.wire.finish()
        except ToolError:
            return
        self.clean = True

    async def recover(self) -> None:
        """Stop what is running and make the session clean, if that can be done in time."""
        if self.wire.closed:
            return
        with suppress(ToolError, TimeoutError):
            async with asyncio.timeout(RECOVERY_SECONDS):
                await self._stop()
                if self.wire.in_transaction:
                    await self.wire.run(b"ROLLBACK", *self.reset)
                elif self.direct:  # A pooler has taken the session back, after `reset` ran.
                    await self.wire.run(*self.reset)
                self.clean = True

    async def _stop(self) -> None:
        wait = _SECONDS_BEFORE_CANCEL
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    return await self.wire.drain()
            # The server ignores a request that arrives before the statement has begun.
            await self.wire.cancel()
            wait = _SECONDS_BETWEEN_CANCELS

    def _timeout_ms(self, seconds: float) -> int:
        """Never 0, which means none, and never more than the role's own limit."""
        return max(1, int(min(seconds * 1000, self._max_timeout_ms)))
