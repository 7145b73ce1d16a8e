"""Mixed calls from several users, while workers and their host are killed. For Linux.

The seed fixes the calls and the points at which something is killed, but not how they interleave.
"""

import argparse
import asyncio
import contextlib
import ctypes
import secrets
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.chaos import census, verdicts
from tests.chaos.killer import Killer
from tests.chaos.traffic import Traffic, User, plan
from tests.support.probing import data, remote_host
from tests.support.waiting import eventually
from toolcrib_worker.testing import LocalGateway

PLUGINS = Path(__file__).parent / "plugins"
USERS = ("ana", "bo", "cy", "di")

_PR_SET_CHILD_SUBREAPER = 36
_WARM_UP_CALLS = 1000
_SLOWEST_RATE = 100
"""Calls a second. A slower run is stopped, and its open calls count as never ended."""


class Run:
    def __init__(self, stack, folder):
        self.marker = f"marker{secrets.token_hex(6)}"
        self.folder = folder
        self.ledger = folder / "ledger" / "writes"
        for made in (self.ledger.parent, folder / "tmp"):
            made.mkdir()
        self.ledger.touch()
        config = {
            "plugins": [{"path": PLUGINS / "victim.py", "write": [self.ledger.parent]}],
            "worker_listen": "127.0.0.1:0",
            "limits": {"cancel_grace_seconds": 0.5},
        }
        env = {"TMPDIR": str(folder / "tmp")}
        self.gateway = gateway = stack.enter_context(LocalGateway(config=config, env=env))
        self.admin = stack.enter_context(gateway.client(session=False)).admin
        token = self.admin.add_host_token("steady", ["steady"])
        log = stack.enter_context((folder / "remote-host.log").open("w"))
        steady = f"--plugin={PLUGINS / 'steady.py'}"
        stack.enter_context(remote_host(gateway, token, steady, output=log, env=env))
        self.users = [self._add_user(name) for name in USERS]
        eventually(lambda: len(self.admin.hosts()) == 2)

    def _add_user(self, name):
        loud, quiet = (f"{self.marker}{secrets.token_hex(6)}" for _ in range(2))
        user = User(name, self.gateway.add_user(name), loud, quiet)
        with self.gateway.client(user.key, session=False) as crib:
            settings = {"loud": loud, "quiet": quiet, "ledger": str(self.ledger)}
            reply = crib.toolkits.configure("victim", settings)
            assert reply.status == "ok", reply.message
        return user

    def settle(self):
        """Leave each user with one worker for each toolkit, and no call."""
        for user in self.users:
            with self.gateway.client(user.key, session=False) as crib:
                eventually(lambda c=crib: c.tools.call("victim.read", {"tag": ""}).success)
                for tool in ("bystander.echo", "steady.echo"):
                    data(crib, tool, {"tag": ""})

    def at_rest(self):
        self.settle()
        workers = self.admin.workers()
        calm = all(worker.state == "ready" and not worker.active_calls for worker in workers)
        return calm and len(workers) == sum(h.workers for h in self.admin.hosts()) == 3 * len(USERS)

    def census(self):
        return census.take(self.gateway.pid)


async def drive(run, calls, killer=None):
    traffic = Traffic(run.gateway.address, calls)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(90 + len(calls) / _SLOWEST_RATE), asyncio.TaskGroup() as tasks:
            tasks.create_task(traffic.run())
            if killer:
                tasks.create_task(killer.run(traffic, len(calls)))


def perform(run, seed, count):
    """Returns what went wrong, by promise."""
    violent = ("victim.crash", "victim.block")
    warm_up = [call for call in plan("warm", run.users, _WARM_UP_CALLS) if call.tool not in violent]
    asyncio.run(drive(run, warm_up))
    eventually(run.at_rest)
    before = run.census()

    calls, killer = plan(seed, run.users, count), Killer(run.gateway, run.admin, seed)
    began = time.monotonic()
    asyncio.run(drive(run, calls, killer))
    seconds = time.monotonic() - began
    eventually(run.at_rest)
    with contextlib.suppress(AssertionError):  # Closed connections take a moment to go.
        eventually(lambda: not any(verdicts.resources(before, run.census())), 10)
    after, closed = run.census(), []

    log, folders = run.gateway.log, [run.folder, run.gateway.data_dir]
    faults = {
        "every call ended exactly once": verdicts.endings(calls),
        "every answer was its own call's": verdicts.answers(calls),
        "no write was doubled, lost or misreported": verdicts.writes(calls, run.ledger),
        "untouched toolkits saw no error": verdicts.untouched(calls, killer.outages),
        "no secret is in a log, answer or file": verdicts.secrets_in_text(
            calls, log, folders, run.marker
        ),
        "no secret is in another process": verdicts.secrets_in_processes(
            run.users, run.admin.workers(), run.gateway.pid, closed
        ),
        "memory, descriptors and processes are back": verdicts.resources(before, after),
        "the gateway logged no failure of its own": verdicts.log_lines(log),
    }
    faults = {promise: list(found) for promise, found in faults.items()}

    results = [(call, result) for call in calls for result in call.results]
    codes = Counter(result.error_code or "success" for _, result in results)
    written = [result for call, result in results if call.tool == "victim.write"]
    lost = sum(not r.success for call, r in results if call.tool == "bystander.echo")
    print(f"Seed {seed}: {count:,} calls from {len(USERS)} users in {seconds:.0f} s")
    print(f"  Killed       {killer.workers_killed} workers, the host {len(killer.outages)} times")
    print(f"  Self-harm    {log.count('killed by SIGSEGV')} segfaults, ", end="")
    print(f"{log.count('is replaced')} hangs")
    print(f"  Endings      {', '.join(f'{n:,} {code}' for code, n in codes.most_common())}")
    print(f"  Writes       {len(written):,}, ", end="")
    print(f"{sum(result.outcome_unknown for result in written):,} with an unknown outcome")
    print(f"  Bystander    {lost} calls lost with its host")
    print(f"  Processes    {before.processes} -> {after.processes}", end="")
    print(f" (the memory of {len(closed)} could not be searched)" if closed else "")
    print(f"  Descriptors  {before.descriptors} -> {after.descriptors}")
    print(f"  Gateway RSS  {before.memory_mib:.1f} -> {after.memory_mib:.1f} MiB")
    return faults


def main():
    parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    # Orphans become this process's children, so that they are counted.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        faults = perform(Run(stack, Path(folder)), options.seed, options.calls)
    with contextlib.suppress(AssertionError):
        eventually(lambda: not census.family(), 10)
    faults["no process outlived the gateway and hosts"] = [str(p) for p in census.family()]
    for process in census.family():
        process.kill()
    for promise, found in faults.items():
        print(f"{'FAILED' if found else 'ok':<7}{promise}")
        for fault in found[:5]:
            print(f"         {fault}")
        if len(found) > 5:
            print(f"         and {len(found) - 5:,} more")
    return int(any(faults.values()))


if __name__ == "__main__":
    sys.exit(main())
