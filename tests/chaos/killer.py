"""Killing workers and the local host as the calls go by."""

import asyncio
import contextlib
import math
import random
import time

import psutil

from tests.support.probing import local_host_of
from tests.support.waiting import eventually

_CALLS_A_WORKER = 400
_CALLS_A_HOST = 15_000


class Killer:
    def __init__(self, gateway, admin, seed):
        self.workers_killed = 0
        self.outages = []
        """From each kill of the host until the next one had attached."""
        self._gateway = gateway
        self._admin = admin
        self._dice = random.Random(seed)

    async def run(self, traffic, count):
        hosts = math.ceil(count / _CALLS_A_HOST)
        kills = [(count * (n + 1) // (hosts + 1), self._kill_host) for n in range(hosts)]
        moments = self._dice.sample(range(count), count // _CALLS_A_WORKER)
        kills += [(moment, self._kill_worker) for moment in moments]
        for moment, kill in sorted(kills, key=lambda each: each[0]):
            while traffic.ended < moment:
                traffic.progress.clear()
                await traffic.progress.wait()
            await asyncio.to_thread(kill)

    def _kill_worker(self):
        workers = [w for w in self._admin.workers() if w.toolkit == "victim" and w.pid]
        if workers:
            with contextlib.suppress(psutil.NoSuchProcess):
                process = psutil.Process(self._dice.choice(workers).pid)
                if self._gateway.pid in [parent.pid for parent in process.parents()]:
                    process.kill()
                    self.workers_killed += 1

    def _kill_host(self):
        """In turn the process that the gateway started, and the one under it that does the work."""
        host = local_host_of(self._gateway)
        if len(self.outages) % 2 == 0:
            (host,) = host.children()
        endings = self._gateway.log.count("The worker host ended")
        began = time.monotonic()
        host.kill()
        eventually(lambda: self._gateway.log.count("The worker host ended") > endings)
        eventually(lambda: any(host.token_name == "(local)" for host in self._admin.hosts()))
        self.outages.append((began, time.monotonic()))
