"""Callers that read and write without a pause, through every door, and retry nothing."""

import asyncio
import itertools
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import httpx2

from tests.deploy.fleet import KEY
from tests.support.waiting import PATIENCE, eventually
from toolcrib import AsyncClient, Client

PIPELINED = ("p1", "p2", "p3", "p4")
CALLERS = ("unary", "stream", "mcp", *PIPELINED)


class Outcome(NamedTuple):
    tool: str
    entry: str
    began: float
    ended: float
    failure: Exception | None


class Load:
    def __init__(self, fleet):
        self._fleet = fleet
        self._over = threading.Event()
        self._by_caller = {name: [] for name in CALLERS}
        self._prefix = time.time_ns()

    def __enter__(self):
        self._threads = ThreadPoolExecutor(4)
        jobs = (self._unary, self._stream, self._mcp, lambda: asyncio.run(self._pipelined()))
        self._running = [self._threads.submit(job) for job in jobs]
        return self

    def __exit__(self, *exc_info):
        self._over.set()
        self._threads.shutdown()
        for job in self._running:
            job.result()

    @property
    def outcomes(self):
        return [outcome for outcomes in self._by_caller.values() for outcome in outcomes]

    def go_round(self):
        """Wait until every caller has ended two calls that began from now on."""
        goal = {name: len(outcomes) + 3 for name, outcomes in self._by_caller.items()}
        eventually(lambda: all(len(self._by_caller[name]) >= goal[name] for name in goal))

    def _turns(self, caller, reader="echo"):
        for number, tool in enumerate(itertools.cycle([reader, "add"])):
            if self._over.is_set():
                return
            yield _Turn(self._by_caller[caller], tool, f"{self._prefix}-{caller}-{number}")

    def _unary(self):
        with Client(self._fleet.address, key=KEY) as crib:
            for turn in self._turns("unary"):
                with turn:
                    turn.check(crib.tools.call(turn.path, turn.arguments).raise_for_error().data)

    def _stream(self):
        with Client(self._fleet.address, key=KEY) as crib:
            for turn in self._turns("stream", "spell"):
                with turn, crib.tools.stream(turn.path, turn.arguments) as events:
                    letters = "".join(event.data for event in events if event.kind == "chunk")
                    turn.check(events.result.raise_for_error().data if turn.writes else letters)
                    events.result.raise_for_error()

    async def _pipelined(self):
        async def call(crib, caller):
            for turn in self._turns(caller):
                with turn:
                    result = await crib.tools.call(turn.path, turn.arguments)
                    turn.check(result.raise_for_error().data)

        async with AsyncClient(self._fleet.address, key=KEY) as crib:
            await asyncio.gather(*(call(crib, caller) for caller in PIPELINED))

    def _mcp(self):
        headers = {"Authorization": f"Bearer {KEY}", "Accept": "application/json"}
        headers["MCP-Protocol-Version"] = "2025-06-18"
        options = {"headers": headers, "timeout": PATIENCE, "trust_env": False}
        with httpx2.Client(base_url=self._fleet.http_url, **options) as http:
            for turn in self._turns("mcp"):
                params = {"name": turn.path.replace(".", "__"), "arguments": turn.arguments}
                request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
                with turn:
                    result = http.post("/mcp", json=request).raise_for_status().json()["result"]
                    assert not result.get("isError"), result
                    assert turn.arguments["entry"] in json.dumps(result)


class _Turn:
    """One call, whose outcome is noted when its `with` block ends."""

    def __init__(self, outcomes, tool, entry):
        self._outcomes, self._tool, self._entry = outcomes, tool, entry
        self.path, self.arguments, self.writes = f"ledger.{tool}", {"entry": entry}, tool == "add"

    def check(self, answer):
        assert answer == self._entry

    def __enter__(self):
        self._began = time.monotonic()

    def __exit__(self, kind, failure, traceback):
        times = self._began, time.monotonic()
        self._outcomes.append(Outcome(self._tool, self._entry, *times, failure))
        return isinstance(failure, Exception)
