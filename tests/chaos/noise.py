"""What one user can send to stall or swell the gateway. Each runs until it is cancelled or done."""

import asyncio
import contextlib
import json
import resource
from dataclasses import dataclass

import grpc

from toolcrib import AsyncClient
from toolcrib.v1 import gateway_pb2, gateway_pb2_grpc

HOLD_SECONDS = 3
LONG_RUN = "long-run"


@dataclass
class Noisy:
    address: str
    http_port: int
    key: str

    def client(self):
        return AsyncClient(self.address, key=self.key, session=False)

    async def calls(self, count, tool, arguments, code=None, rounds=1):
        async with self.client() as crib:

            async def loop():
                for _ in range(rounds):
                    result = await crib.tools.call(tool, arguments)
                    assert result.error_code == code, result

            await asyncio.gather(*(loop() for _ in range(count)))

    async def unread_streams(self, count, tool, arguments):
        call = gateway_pb2.CallToolRequest(tool=tool, arguments_json=json.dumps(arguments))
        options = [("grpc.http2.bdp_probe", 0)]
        async with grpc.aio.insecure_channel(self.address, options) as channel:
            stub = gateway_pb2_grpc.GatewayServiceStub(channel)
            request = gateway_pb2.StreamToolRequest(call=call)
            metadata = [("authorization", f"Bearer {self.key}")]
            streams = [stub.StreamTool(request, metadata=metadata) for _ in range(count)]
            await asyncio.sleep(HOLD_SECONDS)
            for stream in streams:
                stream.cancel()

    async def large_requests(self, key):
        request = gateway_pb2.CallToolRequest(tool="shared.count", arguments_json=" " * 19_000_000)
        async with grpc.aio.insecure_channel(self.address) as channel:
            send = gateway_pb2_grpc.GatewayServiceStub(channel).CallTool
            metadata = [("authorization", f"Bearer {key}")] if key else []
            sent = [send(request, metadata=metadata) for _ in range(40)]
            await asyncio.gather(*sent, return_exceptions=True)

    async def held_connections(self, count, data):
        async def hold():
            _, writer = await asyncio.open_connection("127.0.0.1", self.http_port)
            with contextlib.suppress(OSError), contextlib.closing(writer):
                writer.transport.pause_reading()
                for start in range(0, len(data), 2**20):
                    writer.write(data[start : start + 2**20])
                    await writer.drain()
                await asyncio.sleep(HOLD_SECONDS)
                writer.transport.abort()

        await asyncio.gather(*(hold() for _ in range(count)))

    def post(self, body, size):
        head = (
            f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{self.http_port}\r\n"
            f"Authorization: Bearer {self.key}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {size}\r\n\r\n"
        )
        return head.encode() + body


async def a_million_errors(noisy):
    await noisy.calls(2, "shared.count", {"ids": [""] * 1_000_000}, "INVALID_ARGUMENTS")


async def many_errors_many_times(noisy):
    await noisy.calls(200, "shared.count", {"ids": [""] * 3000}, "INVALID_ARGUMENTS")


async def long_passwords(noisy):
    await noisy.calls(
        20, "shared.keep", {"password": "ab1" * 2666, "size": "x"}, "INVALID_ARGUMENTS", rounds=5
    )


async def misspelt_tools(noisy):
    await noisy.calls(100, "many.get_custmer_recrod_77", {}, "UNKNOWN_TOOL")


async def unread_streams(noisy):
    await noisy.unread_streams(64, "shared.endless", {})


async def slow_queries(noisy):
    await noisy.calls(300, "shop.db_query", {"sql": "SELECT pg_sleep(.2)"})


async def long_queries(noisy):
    await noisy.calls(10, "shop.db_query", {"sql": f"SELECT pg_sleep({HOLD_SECONDS})"})


async def unread_rows(noisy):
    sql = "SELECT generate_series(1, 100000000), repeat('x', 500)"
    await noisy.unread_streams(9, "shop.db_stream", {"sql": sql})


async def somebody_elses_run(noisy):
    async with noisy.client() as crib:
        await asyncio.gather(
            *(crib.runs.inspect(LONG_RUN) for _ in range(100)), return_exceptions=True
        )


async def large_storage_writes(noisy):
    await noisy.calls(16, "shared.keep", {"size": 1_000_000}, rounds=8)


async def backtracking_pattern(noisy):
    await noisy.calls(3, "many.match", {"words": ["a" * 22] * 600}, "TOO_LARGE")


async def large_requests_with_no_key(noisy):
    await noisy.large_requests("")


async def large_requests(noisy):
    await noisy.large_requests(noisy.key)


async def stalled_bodies(noisy):
    await noisy.held_connections(50, noisy.post(b" " * 18_000_000, 19_000_000))


async def unread_replies(noisy):
    call = {"name": "shared__sized", "arguments": {"size": 8_000_000}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode()
    await noisy.held_connections(60, noisy.post(body, len(body)))


async def silent_connections(noisy):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    await noisy.held_connections(1100, b"")


NOISES = [
    *(a_million_errors, many_errors_many_times, long_passwords, misspelt_tools, unread_streams),
    *(slow_queries, long_queries, unread_rows, somebody_elses_run, large_storage_writes),
    *(backtracking_pattern, large_requests_with_no_key, large_requests, stalled_bodies),
    *(unread_replies, silent_connections),
]


def make(noise, noisy):
    asyncio.run(noise(noisy))
