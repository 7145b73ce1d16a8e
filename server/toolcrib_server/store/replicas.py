"""Keeping the caches of several gateways true, over PostgreSQL's LISTEN and NOTIFY.

Notices arrive in the order that they were committed. Each replica sends a beat a few times a
second, and once its own beat comes back it has heard every change from before that beat. It then
trusts its caches until `LEASE_SECONDS` after the beat was sent.

A writer returns once each replica that may hold a lease has said that it heard the change, or the
lease has run out. So the caller's next request, on any replica, sees what they wrote.
"""

import asyncio
import contextlib
import itertools
import json
import logging
import os
import secrets
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import psycopg
import sqlalchemy as sa

from toolcrib._protocol.errors import StartupError
from toolcrib_server.store.changes import Change, Changes
from toolcrib_server.store.engines import Backend
from toolcrib_server.tasks import Tasks

log = logging.getLogger(__name__)

LEASE_SECONDS = 1.0

_BEAT_SECONDS = 0.25
_SILENCE_SECONDS = 5
"""A connection that brings nothing for so long is replaced."""
_START_SECONDS = 15
_CHANNEL = "toolcrib"
_MAX_PAYLOAD = 7900
"""PostgreSQL takes under 8,000 bytes. A longer list of changes goes as "everything"."""


@dataclass
class _Receipt:
    """Who has heard one of this replica's changes."""

    heard: set[str] = field(default_factory=set)
    news: asyncio.Event = field(default_factory=asyncio.Event)


class Replicas:
    def __init__(self, backend: Backend, changes: Changes, key_name: str) -> None:
        """`key_name` tells the others which key this replica seals with."""
        self._backend = backend
        self._key_name = key_name
        self._other_key_until = 0.0
        self._changes = changes
        self._id = secrets.token_hex(8)
        self._numbers = itertools.count(1)
        self._receipts: dict[int, _Receipt] = {}
        self._leases: dict[str, float] = {}
        """For each other replica, the latest time at which its lease can end."""
        self._strangers_until = 0.0
        """Until then a lease may be held by a replica that beat before this one listened."""
        self._owed: list[tuple[str, int]] = []
        self._wake = asyncio.Event()
        self._leaving = False
        self._failure = ""
        self._tasks = Tasks()

    async def join(self) -> None:
        """Raises `StartupError`."""
        self._changes.trust_until(0)
        self._tasks.start(self._stay_connected())
        if not await self._changes.renewed(_START_SECONDS):
            raise StartupError(
                f"The store sends no notifications ({self._failure or 'none arrived'}). Connect "
                "to the primary directly, or through a pooler in session mode."
            )

    @property
    def lost(self) -> bool:
        """Whether the store is known to be out of reach, so that trying it would only wait."""
        return bool(self._failure) and self._changes.cut_off

    async def any_seals_otherwise(self) -> bool:
        """Whether a running replica seals with another key."""
        await asyncio.sleep(self._strangers_until - time.monotonic())
        return time.monotonic() < self._other_key_until

    async def leave(self) -> None:
        """Spare writers the wait for this replica's lease."""
        self._leaving = True
        self._changes.trust_until(0)
        self._wake.set()
        await self._tasks.wait(LEASE_SECONDS)
        await self._tasks.close()

    @contextlib.contextmanager
    def notice(self) -> Iterator[int]:
        """A number for one transaction to `publish` under."""
        number = next(self._numbers)
        self._receipts[number] = _Receipt()
        try:
            yield number
        finally:
            del self._receipts[number]

    def publish(self, number: int, connection: sa.Connection, changes: Sequence[Change]) -> None:
        """In the writer's transaction, on its thread."""
        notice = {"from": self._id, "number": number}
        if len(payload := json.dumps(notice | {"changes": changes})) > _MAX_PAYLOAD:
            payload = json.dumps(notice)
        connection.execute(sa.select(sa.func.pg_notify(_CHANNEL, payload)))

    async def until_heard(self, number: int) -> None:
        receipt = self._receipts[number]
        # A lease that is renewed after the commit comes with the change.
        last = time.monotonic() + LEASE_SECONDS
        while True:
            end = last
            if self._id in receipt.heard:  # And so has every beat from before the change.
                ends = [at for other, at in self._leases.items() if other not in receipt.heard]
                end = min(last, max([self._strangers_until, *ends]))
            if (left := end - time.monotonic()) <= 0:
                return
            receipt.news.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await receipt.news.wait()

    async def _stay_connected(self) -> None:
        while not self._leaving:
            try:
                await self._converse()
            except* (psycopg.Error, OSError) as failures:
                self._note_failure(failures.exceptions[0])
                await asyncio.sleep(_BEAT_SECONDS)

    def _note_failure(self, error: BaseException) -> None:
        cause = str(error).partition("\n")[0] or "it does not answer"
        if not self._failure:
            log.error("Cut off from the store: %s", cause)
        self._failure = cause
        if isinstance(error, TimeoutError):
            # Statements that were sent into the same silence would wait for ever.
            self._backend.sever()

    async def _converse(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            async with asyncio.timeout(_SILENCE_SECONDS):
                ear, mouth = await self._connect(stack), await self._connect(stack)
                await mouth.execute("SET synchronous_commit = off")
                await ear.execute(f"LISTEN {_CHANNEL}")
            self._strangers_until = time.monotonic() + LEASE_SECONDS
            self._changes.forget_everything()  # What was sent meanwhile is lost.
            async with asyncio.TaskGroup() as tasks:
                listening = tasks.create_task(self._listen(ear, mouth))
                await self._speak(mouth)
                listening.cancel()

    async def _connect(self, stack: contextlib.AsyncExitStack) -> psycopg.AsyncConnection:
        connection = await psycopg.AsyncConnection.connect(self._backend.conninfo, autocommit=True)
        stack.push_async_callback(connection.close)
        return connection

    async def _speak(self, mouth: psycopg.AsyncConnection) -> None:
        while True:
            self._wake.clear()
            beat = {"from": self._id, "sent": time.monotonic(), "heard": self._owed[:100]}
            del self._owed[:100]
            leaving = self._leaving
            payload = json.dumps(beat | {"key": self._key_name, "leaving": leaving})
            await mouth.execute("SELECT pg_notify(%s, %s)", [_CHANNEL, payload])
            if leaving:
                return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0 if self._owed else _BEAT_SECONDS):
                    await self._wake.wait()

    async def _listen(self, ear: psycopg.AsyncConnection, mouth: psycopg.AsyncConnection) -> None:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(_SILENCE_SECONDS) as silence:
                async for notice in ear.notifies():
                    silence.reschedule(loop.time() + _SILENCE_SECONDS)
                    # Anyone who can connect to the database can send one.
                    with contextlib.suppress(KeyError, TypeError, ValueError, RecursionError):
                        message = json.loads(notice.payload)
                        (self._take_change if "number" in message else self._take_beat)(message)
        except TimeoutError as error:
            self._note_failure(error)
            # Cancelling its statement instead would wait 10 s for the server to confirm that.
            with socket.socket(fileno=os.dup(mouth.fileno())) as duplicate:
                duplicate.shutdown(socket.SHUT_RDWR)

    def _take_change(self, notice: dict[str, Any]) -> None:
        # Its own too: a commit whose reply was lost has not been announced here.
        if "changes" in notice:
            self._changes.announce([Change(*change) for change in notice["changes"]])
        else:
            self._changes.forget_everything()
        if notice["from"] == self._id:
            self._note_heard(notice["number"], self._id)
        else:
            self._owed.append((notice["from"], notice["number"]))
            self._wake.set()

    def _take_beat(self, beat: dict[str, Any]) -> None:
        sender, now = beat["from"], time.monotonic()
        if sender == self._id:
            if self._failure:
                log.info("The store is back")
                self._failure = ""
            if not self._leaving:
                self._changes.trust_until(beat["sent"] + LEASE_SECONDS)
            self._leases = {other: end for other, end in self._leases.items() if end > now}
            return
        self._leases[sender] = now if beat["leaving"] else now + LEASE_SECONDS
        if beat["key"] != self._key_name:
            self._other_key_until = now + LEASE_SECONDS
        for writer, number in beat["heard"]:
            if writer == self._id:
                self._note_heard(number, sender)

    def _note_heard(self, number: int, replica: str) -> None:
        if receipt := self._receipts.get(number):
            receipt.heard.add(replica)
            receipt.news.set()
