"""The workers for one spec: starting them, queueing for them, and backing off when they fail."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import Protocol
from weakref import WeakSet

from toolcrib import ErrorCode
from toolcrib._process.fair import FairQueue
from toolcrib_server.pool.capacity import WorkerCapacity
from toolcrib_server.pool.failures import WorkerFailure
from toolcrib_server.pool.offers import ToolSet
from toolcrib_server.pool.spec import WorkerSpec
from toolcrib_server.pool.worker import State, Worker
from toolcrib_server.tasks import Tasks

log = logging.getLogger(__name__)

_FREE_CRASHES = 3
"""Crashes in a row, with no call answered between them, before restarts wait."""

_FIRST_DELAY = 0.5
_LONGEST_DELAY = 30.0


class Follower(Protocol):
    name: str
    failure: str

    def learn(self, tools: ToolSet) -> None:
        """These are the tools that the workers have now."""


class WorkerGroup:
    def __init__(
        self,
        spec: WorkerSpec,
        launch: Callable[["WorkerGroup"], Awaitable[Worker]],
        capacity: WorkerCapacity,
        tasks: Tasks,
        max_waiting: int,
    ) -> None:
        self.spec = spec
        self.ready: list[Worker] = []
        self.restarts = 0
        self.configuration = ""
        """The name of the one that used it last."""
        self.last_used = time.monotonic()
        self._launch = launch
        self._capacity = capacity
        self._tasks = tasks
        self._max_waiting = max_waiting
        self._waiting: FairQueue[asyncio.Future[Worker]] = FairQueue(self._serve_waiting)
        self._inner: dict[asyncio.Future[Worker], str] = {}
        """Those of the waiting calls that a tool made, with their users."""
        self._starting: asyncio.Task[Worker | WorkerFailure | None] | None = None
        self._followers: WeakSet[Follower] = WeakSet()
        self._failures = 0
        self._killed_starts = 0
        """Starts in a row that were killed from outside."""
        self._failure: WorkerFailure | None = None
        self._retry_at = 0.0

    @property
    def unused(self) -> bool:
        return not (self.ready or self._waiting or self._starting)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def awaited_by_a_tool(self) -> bool:
        return bool(self._inner)

    def follow(self, follower: Follower) -> None:
        self.configuration = follower.name
        if follower not in self._followers:
            self._followers.add(follower)
            if self.ready:
                follower.learn(self.ready[-1].tools)

    async def acquire(self, user: str, *, inner: bool = False) -> Worker:
        """Return a worker that can take a call. Call `release` when the call has ended.

        Send the call before the next `await`, or another task may take its place. An `inner` call
        may use the place of one that waits for inner calls, or the two could wait for each other.
        """
        if not self._waiting and (worker := self._free_worker()):
            self._waiting.hold(user)
            return worker
        if self._waiting.waiting(user) >= self._max_waiting:
            raise WorkerFailure(
                ErrorCode.OVERLOADED,
                f'{self._max_waiting:,} of your calls already wait for "{self.spec.toolkit}" '
                "(limits.queued_calls). Send fewer at once.",
            )
        first = False
        while True:
            turn: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
            self._waiting.push(user, turn, first=first)
            if inner:
                self._inner[turn] = user
            self._serve_waiting()
            try:
                worker = await turn
            except asyncio.CancelledError:
                self._leave(user, turn)
                raise
            finally:
                self._inner.pop(turn, None)
            worker.promised -= 1
            if worker.state is State.READY:
                return worker
            self._waiting.release(user)
            first = True

    def release(self, user: str) -> None:
        self._waiting.release(user)
        if self._waiting:
            self._serve_waiting()

    async def check(self) -> Worker:
        """A worker that accepted the settings: a warm one, or else one started now."""
        while not self.ready:
            if worker := await self._started():
                # Even if it has been evicted since, or two checks would evict each other for ever.
                return worker
        self.ready[-1].last_used = time.monotonic()
        return self.ready[-1]

    async def renew(self) -> Worker:
        """A worker started now. The others serve until it is ready, and stay if it fails."""
        if self._starting:  # That one may have read its upstream before the reason to renew.
            await asyncio.wait([self._starting])
        older, worker = list(self.ready), None
        while worker is None:
            worker = await self._started()
        for each in older:
            each.drain()
        return worker

    async def _started(self) -> Worker | None:
        self._start()
        assert self._starting is not None
        outcome = await asyncio.shield(self._starting)
        if isinstance(outcome, WorkerFailure):
            raise outcome.again()
        return outcome

    def drain(self) -> None:
        for worker in list(self.ready):
            worker.drain()

    def forgive(self) -> None:
        """Let the next call start a worker at once."""
        self._failures, self._failure, self._retry_at = 0, None, 0.0

    def worker_changed(self, worker: Worker) -> None:
        if worker.state is not State.READY:
            self._worker_left(worker)
        if self._waiting:
            self._serve_waiting()
        self._capacity.worker_changed(worker)

    def tools_changed(self, tools: ToolSet) -> None:
        for follower in list(self._followers):
            follower.learn(tools)

    def _worker_left(self, worker: Worker) -> None:
        self.last_used = time.monotonic()
        if worker in self.ready:
            self.ready.remove(worker)
        if worker.state is not State.GONE:
            return
        if worker.answered:
            self._failures = 0
        if worker.crash:
            self.restarts += 1
        if worker.crash and worker.calls:
            self._failures += 1
            if self._failures >= _FREE_CRASHES:
                failure = worker.crash.again(
                    "It keeps crashing.", code=ErrorCode.WORKER_UNAVAILABLE
                )
                self._back_off(failure, self._failures - _FREE_CRASHES)

    def _free_worker(self, *, reserve: bool = False) -> Worker | None:
        best = None
        for worker in self.ready:
            room = worker.offer.max_calls + (worker.offer.reserve if reserve else 0)
            able = worker.responsive and worker.load < room
            if able and (best is None or worker.load < best.load):
                best = worker
        grow = best and best.load and len(self.ready) < best.offer.workers
        if grow and time.monotonic() >= self._retry_at:
            self._start()
        return best

    def _serve_waiting(self) -> None:
        while self._waiting and (worker := self._free_worker(reserve=True)):
            full = worker.load >= worker.offer.max_calls
            if not (chosen := self._waiting.pop_starved() if full else self._waiting.pop()):
                break
            user, turn = chosen
            if turn.done():
                self._waiting.release(user)
            else:
                worker.promised += 1
                turn.set_result(worker)
        if self._inner:
            self._lend_places()
        if not self._waiting or self._starting:
            return
        wait = self._retry_at - time.monotonic()
        if wait <= 0 and (not self.ready or len(self.ready) < self.ready[0].offer.workers):
            self._start()
        elif not self.ready and self._failure:
            self._fail_waiting(self._failure, f"The next try is in {math.ceil(wait)} s.")

    def _lend_places(self) -> None:
        turns = ((turn, user) for turn, user in self._inner.items() if not turn.done())
        for worker in self.ready:
            room = worker.offer.max_calls + worker.lent - worker.load if worker.responsive else 0
            for turn, user in islice(turns, max(room, 0)):
                self._waiting.discard(user, turn)
                self._waiting.hold(user)
                worker.promised += 1
                turn.set_result(worker)

    def _leave(self, user: str, turn: asyncio.Future[Worker]) -> None:
        if turn.cancelled():
            self._waiting.discard(user, turn)
        elif turn.exception() is None:
            turn.result().promised -= 1
            self.release(user)

    def _fail_waiting(self, failure: WorkerFailure, remark: str = "") -> None:
        for turn in self._waiting.clear():
            if not turn.done():
                turn.set_exception(failure.again(remark))

    def _start(self) -> None:
        if self._starting is None:
            self._starting = self._tasks.start(self._add_worker())

    async def _add_worker(self) -> Worker | WorkerFailure | None:
        """None if the start came to nothing for a reason that says nothing of the settings."""
        try:
            worker = await self._launch(self)
        except WorkerFailure as failure:
            self._killed_starts += failure.external
            if not failure.external or self._killed_starts >= _FREE_CRASHES:
                return self._start_failed(failure)
            worker = None
        except Exception:
            log.exception("A worker %r could not be started", self.spec)
            message = "The gateway failed to start a worker. Its log has the cause."
            return self._start_failed(WorkerFailure(ErrorCode.WORKER_UNAVAILABLE, message))
        finally:
            self._starting = None
            self.last_used = time.monotonic()
        if worker is None or worker.state is not State.READY:
            self._serve_waiting()
            return None
        self._killed_starts = 0
        self.ready.append(worker)
        self.tools_changed(worker.tools)
        self.worker_changed(worker)
        return worker

    def _start_failed(self, failure: WorkerFailure) -> WorkerFailure:
        failure = failure.again()  # The traceback would keep the worker and its settings alive.
        if failure.code != ErrorCode.OVERLOADED:
            self._back_off(failure, self._failures)
            self._failures += 1
            for follower in () if self.ready else self._followers:
                follower.failure = failure.message
        if not self.ready:
            self._fail_waiting(failure)
        return failure

    def _back_off(self, failure: WorkerFailure, times: int) -> None:
        self._failure = failure
        delay = min(_FIRST_DELAY * 2 ** min(times, 10), _LONGEST_DELAY)
        self._retry_at = time.monotonic() + delay
