"""The cap on workers, and each user's share of it."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from toolcrib import ErrorCode
from toolcrib_server.pool.failures import WorkerFailure
from toolcrib_server.pool.worker import State, Worker
from toolcrib_server.settings.model import Limits

_KEPT_LOGS = 32
"""The output of this many workers that have gone can still be read."""

_KEPT_CRASHES = 200
_WAIT_SECONDS = 3.0
"""How long a start waits for some worker to fall idle."""


@dataclass(frozen=True)
class Ending:
    """What is kept of a worker that has gone. It holds none of the worker's settings."""

    id: str
    owner: str
    toolkit: str
    configuration: str
    at: float
    crash: str
    """How it died or failed to start, if it did."""
    lines: Sequence[str]
    times: int = 1
    """How many of its configuration's workers have, since the gateway started."""

    @classmethod
    def of(cls, worker: Worker) -> "Ending":
        return cls(
            id=worker.id,
            owner=worker.spec.owner_name,
            toolkit=worker.spec.toolkit,
            configuration=worker.supervisor.configuration,
            at=time.time(),
            crash=worker.start_failure or (worker.crash.message if worker.crash else ""),
            lines=worker.output.lines,
        )


class WorkerCapacity:
    def __init__(self, limits: Limits) -> None:
        self.workers: dict[str, Worker] = {}
        """Every worker that has a process or is about to, oldest first."""
        self.endings: dict[str, Ending] = {}
        self.crashes: dict[tuple[str, str, str], Ending] = {}
        """Each configuration's last, so that no number of others' pushes it out."""
        self.restarts: Counter[tuple[str, str]] = Counter()
        """By toolkit and cause."""
        self._limits = limits
        self._by_owner: dict[str, set[Worker]] = {}
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def take(self, worker: Worker, *, inner: bool = False) -> None:
        """Find a place, evicting the worker that has been idle longest. Raises `WorkerFailure`.

        For an `inner` call, workers that wait for inner calls do not count.
        """
        owner = worker.spec.owner_id
        deadline = time.monotonic() + _WAIT_SECONDS
        while full := self._crowd(owner, inner):
            crowd, explanation = full
            idle = [other for other in crowd if other.state is State.READY and not other.load]
            if idle:
                victim = min(idle, key=lambda other: other.last_used)
                victim.stop()
                await asyncio.wait([victim.gone])
            elif (left := deadline - time.monotonic()) > 0:
                self._waiting.append(turn := asyncio.get_running_loop().create_future())
                await asyncio.wait([turn], timeout=left)
                turn.cancel()
            else:
                raise WorkerFailure(ErrorCode.OVERLOADED, f"{explanation} Try again shortly.")
        self.workers[worker.id] = worker
        self._by_owner.setdefault(owner, set()).add(worker)

    def worker_changed(self, worker: Worker) -> None:
        if worker.state is State.GONE and worker.id in self.workers:
            del self.workers[worker.id]
            if cause := worker.replaced or ("crash" if worker.crash else ""):
                self.restarts[worker.spec.toolkit, cause] += 1
            owned = self._by_owner[worker.spec.owner_id]
            owned.remove(worker)
            if not owned:
                del self._by_owner[worker.spec.owner_id]
            self._keep(Ending.of(worker))
        while self._waiting and (not worker.load or worker.lent):
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)

    def _keep(self, ending: Ending) -> None:
        if ending.crash or ending.lines:
            self.endings[ending.id] = ending
        if len(self.endings) > _KEPT_LOGS:
            del self.endings[next(iter(self.endings))]
        if ending.crash and ending.configuration:
            before = self.crashes.pop(
                key := (ending.owner, ending.toolkit, ending.configuration), None
            )
            self.crashes[key] = replace(ending, times=before.times + 1) if before else ending
        if len(self.crashes) > _KEPT_CRASHES:
            del self.crashes[next(iter(self.crashes))]

    def _crowd(self, owner: str, inner: bool) -> tuple[Collection[Worker], str] | None:
        """The workers of which one must go before `owner` gets another, and why."""

        def counted(workers: Collection[Worker]) -> Collection[Worker]:
            return [worker for worker in workers if not worker.lent] if inner else workers

        owned = counted(self._by_owner.get(owner, ()))
        if owner and len(owned) >= self._limits.workers_per_user:
            return owned, f"All your {len(owned)} workers are busy (limits.workers_per_user)."
        if len(everyone := counted(self.workers.values())) >= self._limits.max_workers:
            return everyone, f"All {len(everyone)} workers are busy (limits.max_workers)."
        return None
