"""Adds a key to the suite's requests, since it has no way to send one. Nothing else is changed."""

import asyncio
import contextlib
import re
from urllib.parse import urlsplit

_LENGTH = re.compile(rb"^content-length: *(\d+)", re.IGNORECASE | re.MULTILINE)


async def _requests(reader, writer, key):
    while True:
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(size[1]) if (size := _LENGTH.search(head)) else 0)
        writer.write(head[:-2] + f"Authorization: Bearer {key}\r\n\r\n".encode() + body)


async def _responses(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()


@contextlib.asynccontextmanager
async def with_key(http_url, key):
    """Yields the URL to use in place of `http_url`."""
    gateway = urlsplit(http_url)

    async def relay(from_client, to_client):
        from_gateway, to_gateway = await asyncio.open_connection(gateway.hostname, gateway.port)
        ways = [
            asyncio.create_task(_requests(from_client, to_gateway, key)),
            asyncio.create_task(_responses(from_gateway, to_client)),
        ]
        await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
        for way in ways:
            way.cancel()
        await asyncio.gather(*ways, return_exceptions=True)
        to_gateway.close()
        to_client.close()

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
