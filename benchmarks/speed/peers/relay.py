"""The least that grpcio can do for an isolated call: pass its bytes to a process, and back.

Arguments: PORT. It starts its own worker, which sends each message back as it came.
"""

import asyncio
import collections
import sys
import tempfile

import grpc
import uvloop


async def relay(port):
    orders, waiting = asyncio.Queue(), collections.deque()
    server = grpc.aio.server()

    async def call(request, _):
        waiting.append(reply := asyncio.get_running_loop().create_future())
        orders.put_nowait(request)
        return await reply

    async def work(replies, context):
        async def send():
            while True:
                await context.write(await orders.get())

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(send())
            async for reply in replies:
                waiting.popleft().set_result(reply)

    handlers = {
        "Call": grpc.unary_unary_rpc_method_handler(call),
        "Work": grpc.stream_stream_rpc_method_handler(work),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Relay", handlers)])
    with tempfile.TemporaryDirectory() as folder:
        server.add_insecure_port(f"127.0.0.1:{port}")
        server.add_insecure_port(address := f"unix:{folder}/socket")
        await server.start()
        await (await asyncio.create_subprocess_exec(sys.executable, __file__, address)).wait()


async def worker(address):
    async with grpc.aio.insecure_channel(address) as channel:
        stream = channel.stream_stream("/Relay/Work")()
        async for order in stream:
            await stream.write(order)


uvloop.run((worker if sys.argv[1].startswith("unix:") else relay)(sys.argv[1]))
