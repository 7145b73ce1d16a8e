"""A TCP relay on loopback, for breaking the connection between a client and its server."""

import asyncio
import threading
from contextlib import suppress


class Proxy:
    """Relays from its own `address` to `target`, a HOST:PORT, inside a `with` block."""

    def __init__(self, target):
        host, _, port = target.rpartition(":")
        self._target = (host, int(port))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._relays = set()
        self.refusing = False
        """While true, a new connection is closed at once. The port stays ours."""
        self.refused = 0
        self.swallowing = False
        """While true, nothing that the server sends is passed on."""

    def __enter__(self):
        self._thread.start()
        self._server = self._run(asyncio.start_server(self._accept, "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        return self

    def __exit__(self, *exception):
        self.refusing = True
        self._loop.call_soon_threadsafe(self._server.close)
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self):
        """Drop every open connection, and return when they are gone."""
        self._run(self._cut())

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _cut(self):
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def _accept(self, reader, writer):
        if self.refusing:
            self.refused += 1
            writer.transport.abort()
            return
        relay = self._loop.create_task(self._relay(reader, writer))
        self._relays.add(relay)
        relay.add_done_callback(self._relays.discard)

    async def _relay(self, from_client, to_client):
        to_server = None
        try:
            with suppress(OSError):
                from_server, to_server = await asyncio.open_connection(*self._target)
                async with asyncio.TaskGroup() as copies:
                    copies.create_task(_copy(from_client, to_server, lambda: False))
                    copies.create_task(_copy(from_server, to_client, lambda: self.swallowing))
        finally:
            for writer in filter(None, (to_client, to_server)):
                writer.transport.abort()


async def _copy(reader, writer, swallowing):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            if not swallowing():
                writer.write(data)
                await writer.drain()
    writer.close()
