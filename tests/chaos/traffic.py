"""The calls. They go through generated stubs, since a client would hide a second answer."""

import asyncio
import json
import random
import time
from dataclasses import dataclass, field

import grpc

from toolcrib._protocol.channel import channel_options
from toolcrib._protocol.outbox import Outbox
from toolcrib._protocol.worker import bearer
from toolcrib.v1 import gateway_pb2 as pb
from toolcrib.v1.gateway_pb2_grpc import GatewayServiceStub

MIX = {
    "victim.read": 3500,
    "victim.write": 2500,
    "victim.stream": 500,
    "victim.leak": 100,
    "victim.wait": 30,
    "victim.crash": 5,
    "victim.block": 3,
    "bystander.echo": 1700,
    "steady.echo": 1700,
}
DOORS = {"CallTools": 90, "CallTool": 5, "StreamTool": 5}
LANES = 16
"""Calls that one user has open at once."""

_PATIENT_MS = 60_000
_HASTY_SHARE = 0.01


@dataclass(frozen=True)
class User:
    name: str
    key: str
    loud: str
    quiet: str


@dataclass(slots=True)
class Call:
    id: str
    user: User
    tool: str
    door: str
    timeout_ms: int
    cancel: bool
    began: float = 0.0
    ended: float = 0.0
    results: list = field(default_factory=list)
    events: list = field(default_factory=list)

    @property
    def hasty(self):
        """Whether the caller itself may have cut it short."""
        return self.cancel or self.timeout_ms < _PATIENT_MS

    def request(self):
        return pb.CallToolRequest(
            tool=self.tool,
            arguments_json=json.dumps({"tag": self.id}),
            call_id=self.id,
            timeout_ms=self.timeout_ms,
        )


def plan(seed, users, count):
    """The same calls for the same seed."""
    dice, calls = random.Random(seed), []
    for number in range(count):
        (tool,) = dice.choices(list(MIX), MIX.values())
        (door,) = dice.choices(list(DOORS), DOORS.values())
        endless = tool in ("victim.wait", "victim.block")
        hasty = endless or (tool.startswith("victim.") and dice.random() < _HASTY_SHARE)
        cancel = hasty and door == "CallTools" and dice.random() < 0.5
        timeout_ms = dice.randint(1, 50) if hasty and not cancel else _PATIENT_MS
        calls.append(Call(f"s{seed}-{number}", dice.choice(users), tool, door, timeout_ms, cancel))
    return calls


class Traffic:
    def __init__(self, address, calls):
        self.ended = 0
        self.progress = asyncio.Event()
        self._address = address
        self._calls = calls

    async def run(self):
        """Raises if any RPC fails, as none may: the gateway itself is not killed."""
        async with asyncio.TaskGroup() as tasks:
            for user in {call.user for call in self._calls}:
                tasks.create_task(self._run_user(user))

    async def _run_user(self, user):
        calls = [call for call in self._calls if call.user == user]
        options = channel_options(self._address)
        async with grpc.aio.insecure_channel(self._address, options) as channel:
            doors = _Doors(GatewayServiceStub(channel), user, calls)
            remaining = iter(calls)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(doors.read_pipeline())
                await asyncio.gather(*(self._lane(doors, remaining) for _ in range(LANES)))
                doors.close()

    async def _lane(self, doors, calls):
        for call in calls:
            call.began = time.monotonic()
            await doors.make(call)
            call.ended = time.monotonic()
            self.ended += 1
            self.progress.set()


class _Doors:
    def __init__(self, stub, user, calls):
        self._stub = stub
        self._metadata = bearer(user.key)
        self._calls = {call.id: call for call in calls}
        self._answered = {}
        self._outbox = Outbox()

    async def make(self, call):
        if call.door == "CallTool":
            reply = await self._stub.CallTool(call.request(), metadata=self._metadata)
            call.results.append(reply.result)
        elif call.door == "StreamTool":
            request = pb.StreamToolRequest(call=call.request(), gather_chunks=True)
            async for reply in self._stub.StreamTool(request, metadata=self._metadata):
                call.events += [event.data_json for event in reply.events]
                call.results += [reply.result] if reply.HasField("result") else []
        else:
            answered = self._answered[call.id] = asyncio.get_running_loop().create_future()
            self._outbox.put(call.request())
            if call.cancel:
                await asyncio.wait([answered], timeout=0.003)
                self._outbox.put(call.id)
            await answered

    async def read_pipeline(self):
        """Reads to the stream's end, so that a late second answer is counted too."""
        async for reply in self._stub.CallTools(self._requests(), metadata=self._metadata):
            assert not reply.refusals, reply.refusals
            for result in reply.results:
                self._calls[result.call_id].results.append(result)
                if answered := self._answered.pop(result.call_id, None):
                    answered.set_result(None)

    def close(self):
        self._outbox.close()

    async def _requests(self):
        async for batch in self._outbox.batches():
            yield pb.CallToolsRequest(
                calls=[item for item in batch if not isinstance(item, str)],
                cancel_call_ids=[item for item in batch if isinstance(item, str)],
            )
