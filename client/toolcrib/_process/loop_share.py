"""Sharing the event loop: a user whose requests have kept it busy is paused for others."""

import asyncio
import time
import types
from collections.abc import Callable, Coroutine, Generator
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

current_user: ContextVar[str] = ContextVar("current_user", default="")
"""Whom the running task works for, which decides its place in a queue. Empty for nobody."""

_SLICE_SECONDS = 0.02
_COMPANY_SECONDS = 5.0
"""For so long after another user's request, a pause leaves time for that user's next."""


class _Account:
    def __init__(self) -> None:
        self.requests = 0
        self.spent = 0.0
        self.since = 0.0
        self.pause: asyncio.Future[None] | None = None


class LoopShare:
    """A step between two `await`s cannot be interrupted, so each must be bounded by itself."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self._accounts: dict[str, _Account] = {}
        self._sweep_at = 1000
        self._latest_user = ""
        self._company_until = 0.0

    @types.coroutine
    def run(
        self, user: str, work: Callable[..., Coroutine[Any, Any, T]], *values: Any
    ) -> Generator[Any, Any, T]:
        """Await `work(*values)` on the user's behalf, and charge the user for its steps."""
        if user != self._latest_user:
            if self._latest_user:
                self._company_until = self._clock() + _COMPANY_SECONDS
            self._latest_user = user
        account = self._accounts.get(user) or self._open_account(user)
        current_user.set(user)
        steps, clock = work(*values), self._clock
        error: BaseException | None = None
        account.requests += 1
        try:
            while True:
                try:
                    while account.pause and error is None:
                        yield from asyncio.shield(account.pause).__await__()
                except BaseException as interruption:
                    error = interruption
                began = clock()
                try:
                    awaited = steps.send(None) if error is None else steps.throw(error)
                except StopIteration as done:
                    return done.value  # type: ignore[no-any-return]
                finally:
                    error = None
                    if began - account.since > 2 * _SLICE_SECONDS:
                        account.spent, account.since = 0, began
                    account.spent += clock() - began
                    if account.spent > _SLICE_SECONDS and not account.pause:
                        self._pause(account)
                try:
                    yield awaited
                except BaseException as interruption:
                    error = interruption
        finally:
            account.requests -= 1

    def _open_account(self, user: str) -> _Account:
        if len(self._accounts) >= self._sweep_at:
            self._accounts = {name: each for name, each in self._accounts.items() if each.requests}
            self._sweep_at = 2 * len(self._accounts) + 1000
        self._accounts[user] = _Account()
        return self._accounts[user]

    def _pause(self, account: _Account) -> None:
        loop = asyncio.get_running_loop()
        account.pause = loop.create_future()
        # Even no time at all lets the loop notice a newcomer.
        seconds = min(account.spent / 2, 0.1) if self._clock() < self._company_until else 0
        loop.call_later(seconds, self._resume, account)

    def _resume(self, account: _Account) -> None:
        assert account.pause is not None
        account.pause.set_result(None)
        account.pause, account.spent, account.since = None, 0, self._clock()
