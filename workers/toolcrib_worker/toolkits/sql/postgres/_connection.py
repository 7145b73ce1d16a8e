"""A database session: the conventions that values are read under, and leaving no trace in it."""

import asyncio
from contextlib import suppress
from typing import Self

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.sql.postgres._rows import Batch
from toolcrib_worker.toolkits.sql.postgres._shared_session import commands_to_restore
from toolcrib_worker.toolkits.sql.postgres._target import Target
from toolcrib_worker.toolkits.sql.postgres._wire import Bound, Wire

_ABOUT_SESSION = Bound(
    b"SELECT pg_catalog.pg_backend_pid(), pg_catalog.current_setting('is_superuser'),"
    b" extract(epoch FROM pg_catalog.current_setting('statement_timeout')::interval)"
)
_MAX_TIMEOUT_MS = 2**31 - 1
_RECOVERY_SECONDS = 4
_SECONDS_BEFORE_CANCEL = 0.005
"""Cancelling costs the server a new process, so a statement that is nearly done may finish."""
_SECONDS_BETWEEN_CANCELS = 0.25


def _conventions(timezone: str | None, *, local: bool) -> list[bytes]:
    """As SET commands: after a query, a transaction could not choose its isolation level."""
    settings = {
        "client_encoding": "UTF8",
        "standard_conforming_strings": "on",
        "array_nulls": "on",
        "DateStyle": "ISO",  # Only the output: the server's order of day and month stays.
        "IntervalStyle": "postgres",
        "TimeZone": timezone,  # Settings admit only a zone's name here.
        "extra_float_digits": "3",
        "bytea_output": "hex",
    }
    scope = "LOCAL" if local else "SESSION"
    return [f"SET {scope} {name} = '{value}'".encode() for name, value in settings.items() if value]


class Connection:
    def __init__(
        self, wire: Wire, timezone: str | None, *, direct: bool, superuser: bool, timeout_ms: int
    ) -> None:
        self.wire = wire
        self.superuser = superuser
        self.clean = True
        """Whether the next call may have it as it is."""
        self.reused = False
        self._max_timeout_ms = timeout_ms or _MAX_TIMEOUT_MS
        self._for_session = _conventions(timezone, local=False)
        # Behind a pooler, each transaction may be in another session, which others share.
        self._for_transaction = [] if direct else _conventions(timezone, local=True)
        self._direct = direct
        self.reset: tuple[bytes, ...] = ()
        """Commands that undo what the current call does to the session."""

    @classmethod
    async def open(cls, target: Target, timezone: str | None) -> Self:
        wire = await target.connect()
        try:
            return await cls._greet(wire, timezone)
        except BaseException:
            wire.close()
            raise

    @classmethod
    async def _greet(cls, wire: Wire, timezone: str | None) -> Self:
        wire.queue(b"BEGIN READ ONLY", *_conventions(timezone, local=True))
        await wire.start(_ABOUT_SESSION, then=[b"ROLLBACK"])
        pid, superuser, timeout = (await Batch().read_all(wire)).texts()
        await wire.finish()
        direct = int(pid) == wire.backend_pid  # A pooler makes up the number that it announces.
        if direct:
            await wire.run(*_conventions(timezone, local=False))
        timeout_ms = round(float(timeout) * 1000)
        return cls(
            wire, timezone, direct=direct, superuser=superuser == "on", timeout_ms=timeout_ms
        )

    async def begin(self, seconds: float, *, read_only: bool, unchecked: str | None = None) -> None:
        """Open a transaction with the next exchange.

        `unchecked` is the SQL and parameters to come, if they may change the session in ways that
        a rollback does not undo.
        """
        self.clean, self.reset = False, ()
        opening = [b"BEGIN READ ONLY" if read_only else b"BEGIN"]
        if unchecked is not None and self._direct:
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
        with suppress(ToolError):
            while self.wire.exchanges:
                await self.wire.finish()
            self.clean = True

    async def recover(self) -> None:
        """Stop what is running and make the session clean, if that can be done in time."""
        if self.wire.closed:
            return
        with suppress(ToolError, TimeoutError):
            async with asyncio.timeout(_RECOVERY_SECONDS):
                await self._stop()
                if self.wire.in_transaction:
                    await self.wire.run(b"ROLLBACK", *self.reset)
                elif self._direct:  # A pooler has taken the session back, after `reset` ran.
                    await self.wire.run(*self.reset)
                self.clean = True

    async def _stop(self) -> None:
        patience = _SECONDS_BEFORE_CANCEL
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    return await self.wire.drain()
            # The server ignores a request that arrives before the statement has begun.
            await self.wire.cancel()
            patience = _SECONDS_BETWEEN_CANCELS

    def _timeout_ms(self, seconds: float) -> int:
        """Never 0, which means none, and never more than the role's own limit."""
        return max(1, int(min(seconds * 1000, self._max_timeout_ms)))
