"""All of a gateway's workers."""

import asyncio
import logging
import time
from collections.abc import Sequence

from toolcrib import ErrorCode, InvalidRequestError, NotFoundError, UnavailableError, WorkerInfo
from toolcrib._formats.suggest import quote
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.identity.caller import NO_ROLE, Caller, require_admin
from toolcrib_server.pool.capacity import Ending, WorkerCapacity
from toolcrib_server.pool.failures import WorkerFailure
from toolcrib_server.pool.group import WorkerGroup
from toolcrib_server.pool.host import Host
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.spec import WorkerSpec
from toolcrib_server.pool.worker import State, Worker
from toolcrib_server.settings.model import Limits
from toolcrib_server.tasks import Tasks

log = logging.getLogger(__name__)

_FORGET_SECONDS = 120
"""How long the failures of a spec that has no workers are remembered."""


class Pool:
    def __init__(
        self,
        hosts: Hosts,
        limits: Limits,
        audit: AuditLog,
        store_id: str,
        secrets: Sequence[str] = (),
    ) -> None:
        """`secrets` are redacted from what any worker says, beside its own."""
        self._audit = audit
        self._secrets = secrets
        self._store_id = store_id
        self._hosts = hosts
        self._limits = limits
        self._capacity = WorkerCapacity(limits)
        self._groups: dict[WorkerSpec, WorkerGroup] = {}
        self.groups = self._groups.values()
        self.workers = self._capacity.workers.values()
        self.restarts = self._capacity.restarts
        self._by_token: dict[str, Worker] = {}
        self._tasks = Tasks()
        self._tasks.repeat(min(5, limits.worker_idle_seconds / 2), self._sweep)
        hosts.on_change.append(self._drain_outdated)

    def group(self, spec: WorkerSpec) -> WorkerGroup:
        if (group := self._groups.get(spec)) is None:
            group = WorkerGroup(
                spec, self._launch, self._capacity, self._tasks, self._limits.queued_calls
            )
            self._groups[spec] = group
        return group

    def retire(self, group: WorkerGroup) -> None:
        """Drain its workers, and forget its settings unless a call still needs them."""
        group.drain()
        if group.unused:
            del self._groups[group.spec]

    def owners(self) -> set[str]:
        """The ids of the users who have a worker."""
        return {worker.spec.owner_id for worker in self._capacity.workers.values()} - {""}

    def forget_owner(self, owner_id: str) -> None:
        """End a deleted user's workers at once."""
        for worker in list(self._capacity.workers.values()):
            if worker.spec.owner_id == owner_id:
                worker.kill("was stopped, since its user was deleted")

    def claim(self, token: str) -> Worker | None:
        """The worker that a token was made for. Each token works once."""
        return self._by_token.pop(token, None)

    async def describe(self, caller: Caller) -> list[WorkerInfo]:
        """The caller's workers, or for an admin all."""
        await asyncio.gather(*(host.measure() for host in self._hosts.attached))
        return [
            _info(worker)
            for worker in self._capacity.workers.values()
            if worker.state.public is not State.STOPPING
            and (caller.role.admin or worker.spec.owner_id == caller.id)
        ]

    def spec_of(self, worker_id: str) -> WorkerSpec:
        return self._find(worker_id).spec

    async def restart(self, caller: Caller, worker_id: str, *, force: bool) -> WorkerInfo | None:
        """Drain or kill a worker. Returns its successor, or None if it was on its way out."""
        require_admin(caller, "restart workers")
        worker = self._find(worker_id)
        if worker.state is State.STARTING:
            raise InvalidRequestError(f"The worker {worker.id} is still starting. Wait for it.")
        group = self.group(worker.spec) if worker.state is State.READY else None
        log.info("Worker %s %r is restarted by %s", worker.id, worker.spec, caller.name)
        if group:
            group.restarts += 1
            worker.replaced = "admin"
            group.forgive()
        if force:
            worker.kill("was restarted by an admin")
        worker.drain()
        try:
            return _info(await group.check()) if group else None
        except WorkerFailure as failure:
            raise UnavailableError(
                f"{worker.id} takes no more calls, but no new worker started. "
                f"{failure.message}{failure.output(admin=True)}"
            ) from None

    def log_of(self, caller: Caller, worker_id: str) -> Sequence[str]:
        """The last lines that a worker printed, even if it has just gone."""
        require_admin(caller, "read a worker's log")
        kept = (*self._capacity.endings.values(), *self._capacity.crashes.values())
        ending = next((each for each in kept if each.id == worker_id), None)
        return ending.lines if ending else self._find(worker_id).output.lines

    def crashes(self, caller: Caller) -> list[Ending]:
        """Each configuration's last, the latest first."""
        require_admin(caller, "list crashed workers")
        return list(reversed(self._capacity.crashes.values()))

    async def close(self) -> None:
        await self._tasks.close()
        workers = list(self._capacity.workers.values())
        for worker in workers:
            worker.stop()
        if workers:
            patience = self._limits.cancel_grace_seconds + 2
            await asyncio.wait([worker.gone for worker in workers], timeout=patience)

    def _find(self, worker_id: str) -> Worker:
        if worker := self._capacity.workers.get(worker_id):
            return worker
        raise NotFoundError(
            f"No worker {quote(worker_id)}. `toolcrib workers` lists the live ones."
        )

    async def _launch(self, group: WorkerGroup) -> Worker:
        spec, home = group.spec, group.spec.home_name(self._store_id)
        siblings = [worker.host for worker in group.ready if worker.offer.workers > 1]
        in_use_on = {
            worker.host
            for worker in self.workers
            if (worker.spec.home, worker.spec.owner_id) == (spec.home, spec.owner_id)
        }

        def rank(host: Host) -> tuple[int, bool, int]:
            """Spread a configuration's workers, else go where its files are, else share load."""
            lacks_home = home not in host.homes and host not in in_use_on
            return siblings.count(host), lacks_home, len(host.processes)

        host = await self._hosts.pick(spec.toolkit, self._limits.worker_start_seconds, rank)
        if host is None or host.offers[spec.toolkit].plugin != spec.plugin:
            raise WorkerFailure(
                ErrorCode.WORKER_UNAVAILABLE,
                f'No worker host offers "{spec.toolkit}" now. Try again, or tell the operator.',
            )
        worker = Worker(spec, host, self._limits, group, self._refused)
        worker.redact.add(self._secrets)
        await self._capacity.take(worker, inner=group.awaited_by_a_tool)
        self._by_token[worker.token] = worker
        try:
            await worker.start(home)
        except WorkerFailure:
            if host.connected and self._hosts.serves(host, worker.offer):
                raise
            # Its host went away or loaded other code, which says nothing of the settings.
        except Exception:
            worker.kill("could not be started")
            raise
        finally:
            self._by_token.pop(worker.token, None)
        if not self._hosts.serves(host, worker.offer):
            worker.drain()  # The listing changed while it waited for a place.
        return worker

    def _refused(self, worker: Worker, address: str) -> None:
        spec, configuration = worker.spec, worker.supervisor.configuration
        log.warning("Worker %s %r was refused a connection to %s", worker.id, spec, quote(address))
        owner = Caller(spec.owner_id, spec.owner_name, NO_ROLE) if spec.owner_id else None
        detail = f'{address}, by the worker {worker.id} of "{configuration}"'
        self._audit.note(owner, "network", spec.plugin, outcome=ErrorCode.DENIED, detail=detail)

    def _drain_outdated(self) -> None:
        for group in self._groups.values():
            group.forgive()
        for worker in list(self._capacity.workers.values()):
            if not self._hosts.serves(worker.host, worker.offer):
                worker.drain()

    async def _sweep(self) -> None:
        now = time.monotonic()
        for worker in list(self._capacity.workers.values()):
            idle = worker.state is State.READY and not worker.load
            if idle and now - worker.last_used > self._limits.worker_idle_seconds:
                worker.stop()
        self._hosts.forget_absent(now)
        for spec, group in list(self._groups.items()):
            if group.unused and now - group.last_used > _FORGET_SECONDS:
                del self._groups[spec]


def _info(worker: Worker) -> WorkerInfo:
    return WorkerInfo(
        id=worker.id,
        owner=worker.spec.owner_name,
        toolkit=worker.spec.toolkit,
        configuration=worker.supervisor.configuration,
        pid=worker.pid,
        state=worker.state.public,
        memory_bytes=worker.host.memory.get(worker.id, 0),
        calls=worker.calls,
        active_calls=len(worker.in_flight),
        restarts=worker.restarts,
        sandbox=worker.sandbox,
        host=worker.host.name,
        network=[worker.redact(each) for each in worker.host.networks.get(worker.id, ["*"])],
    )
