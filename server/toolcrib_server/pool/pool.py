"""All of a gateway's workers."""

import asyncio
import time
from collections.abc import Sequence

from toolcrib import ErrorCode, WorkerInfo
from toolcrib_server.access.caller import Caller
from toolcrib_server.pool.failures import WorkerFailure
from toolcrib_server.pool.hosts import Hosts
from toolcrib_server.pool.places import Places
from toolcrib_server.pool.slot import Slot
from toolcrib_server.pool.worker import State, Worker, WorkerSpec
from toolcrib_server.settings.model import Limits
from toolcrib_server.tasks import Tasks

_FORGET_SECONDS = 120
"""How long the failures of a spec that has no workers are remembered."""


class Pool:
    def __init__(self, hosts: Hosts, limits: Limits, secrets: Sequence[str] = ()) -> None:
        """`secrets` are redacted from what any worker says, beside its own."""
        self._secrets = secrets
        self._hosts = hosts
        self._limits = limits
        self._places = Places(limits)
        self._slots: dict[WorkerSpec, Slot] = {}
        self._by_token: dict[str, Worker] = {}
        self._tasks = Tasks()
        self._tasks.repeat(min(5, limits.worker_idle_seconds / 2), self._sweep)
        hosts.on_change.append(self._drain_outdated)

    def slot(self, spec: WorkerSpec) -> Slot:
        if (slot := self._slots.get(spec)) is None:
            slot = Slot(spec, self._launch, self._places, self._tasks, self._limits.queued_calls)
            self._slots[spec] = slot
        return slot

    def retire(self, owner_id: str | None, toolkit: str, settings_json: str) -> None:
        """Drain the workers that hold these settings: one owner's, or with None everyone's."""
        for spec, slot in list(self._slots.items()):
            holds = (spec.toolkit, spec.settings_json) == (toolkit, settings_json)
            if holds and owner_id in (None, spec.owner_id):
                slot.drain()
                if slot.unused:
                    del self._slots[spec]

    def claim(self, token: str) -> Worker | None:
        """The worker that a token was made for. Each token works once."""
        return self._by_token.pop(token, None)

    async def describe(self, caller: Caller) -> list[WorkerInfo]:
        """The caller's workers, or for an admin all."""
        memory: dict[str, int] = {}
        for sizes in await asyncio.gather(*(host.measure() for host in self._hosts.attached)):
            memory |= sizes
        return [
            WorkerInfo(
                id=worker.id,
                owner=worker.spec.owner_name,
                toolkit=worker.spec.toolkit,
                pid=worker.pid,
                state=worker.state,
                memory_bytes=memory.get(worker.id, 0),
                calls=worker.calls,
                active_calls=len(worker.flights),
                restarts=worker.restarts,
                sandbox=worker.sandbox,
                host=worker.host.name,
            )
            for worker in self._places.workers.values()
            if worker.state is not State.STOPPING
            and (caller.role.admin or worker.spec.owner_id == caller.id)
        ]

    async def close(self) -> None:
        await self._tasks.close()
        workers = list(self._places.workers.values())
        for worker in workers:
            worker.stop()
        if workers:
            patience = self._limits.cancel_grace_seconds + 2
            await asyncio.wait([worker.gone for worker in workers], timeout=patience)

    async def _launch(self, slot: Slot) -> Worker:
        spec = slot.spec
        host = await self._hosts.pick(spec.toolkit, self._limits.worker_start_seconds)
        if host is None or host.offers[spec.toolkit].plugin != spec.plugin:
            raise WorkerFailure(
                ErrorCode.WORKER_UNAVAILABLE,
                f'No worker host offers "{spec.toolkit}" now. Try again, or tell the operator.',
            )
        worker = Worker(spec, host, self._limits, slot, slot.restarts)
        worker.redact.add(self._secrets)
        await self._places.take(worker)
        self._by_token[worker.token] = worker
        try:
            await worker.start()
        except WorkerFailure:
            if host.connected and self._hosts.serves(host, worker.offer):
                raise
            # Its host went away or loaded other code, which says nothing of the settings.
        finally:
            self._by_token.pop(worker.token, None)
        return worker

    def _drain_outdated(self) -> None:
        for slot in self._slots.values():
            slot.forgive()
        for worker in list(self._places.workers.values()):
            if not self._hosts.serves(worker.host, worker.offer):
                worker.drain()

    async def _sweep(self) -> None:
        now = time.monotonic()
        for spec, slot in list(self._slots.items()):
            for worker in list(slot.ready):
                if not worker.load and now - worker.last_used > self._limits.worker_idle_seconds:
                    worker.stop()
            if slot.unused and now - slot.last_used > _FORGET_SECONDS:
                del self._slots[spec]
