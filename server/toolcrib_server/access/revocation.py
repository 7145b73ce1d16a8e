"""Ending requests whose credentials stop being good while they run."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from types import TracebackType

from toolcrib import AuthenticationError, PermissionDeniedError, ToolcribError, UnavailableError
from toolcrib_server.access.identities import KEY_TOPIC, USER_TOPIC
from toolcrib_server.identity.caller import Caller
from toolcrib_server.store.changes import Changes

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 0.5
"""For a credential that expires. A revocation is acted on at once."""


class Watched:
    """In its `with` block, the current task gets the error that authenticating again would."""

    __slots__ = ("_caller", "_check", "_failure", "_open", "_task")

    def __init__(
        self, open_requests: set["Watched"], caller: Caller, check: Callable[[], Awaitable[Caller]]
    ) -> None:
        self._open = open_requests
        self._caller = caller
        self._check = check
        self._task = asyncio.current_task()
        self._failure: ToolcribError | None = None

    def __enter__(self) -> None:
        self._open.add(self)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._open.discard(self)
        if self._failure and self._task and not self._task.uncancel():
            raise self._failure from None

    async def recheck(self) -> None:
        """It never ends a request with `UnavailableError`, which says that repeating is safe."""
        failure: ToolcribError | None = None
        try:
            if (now := await self._check()).id != self._caller.id:
                failure = AuthenticationError("The user was deleted.")
            elif now != self._caller:
                failure = PermissionDeniedError("Your role has changed.")
        except (AuthenticationError, PermissionDeniedError) as error:
            failure = error
        if failure and self._task and self in self._open:
            self._open.discard(self)
            self._failure = type(failure)(f"{failure} A write that was under way may have run.")
            self._task.cancel()


class RevocationWatch:
    def __init__(self, changes: Changes) -> None:
        self._open: set[Watched] = set()
        self._changed = asyncio.Event()
        for topic in (KEY_TOPIC, USER_TOPIC):
            changes.listen(topic, lambda _: self._changed.set())

    def over(self, caller: Caller, check: Callable[[], Awaitable[Caller]]) -> Watched:
        return Watched(self._open, caller, check)

    async def run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _RECHECK_SECONDS)
            self._changed.clear()
            for request in list(self._open):
                try:
                    await request.recheck()
                except UnavailableError:
                    pass  # The store has logged why, and the next round asks again.
                except Exception:
                    log.exception("An open request's credentials could not be checked")
