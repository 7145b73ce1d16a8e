"""TLS for a host and its workers, done in the host so that plugin code never holds its key.

Both dial a Unix socket, and the host carries each connection's bytes to the gateway.
"""

import asyncio
import contextlib
import hashlib
import logging
import os
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from toolcrib._process.pem import ClientFiles, PemError
from toolcrib._process.tls import SCHEME, Tls, remedy_for, with_defaults
from toolcrib._protocol.channel import is_local
from toolcrib._protocol.errors import StartupError
from toolcrib._protocol.limits import MIB

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 10
_MAX_FOLDER_BYTES = 90
"""The path of a Unix socket may take 103."""

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def tls_for(gateways: Sequence[str], given: Tls, *, allow_plaintext: bool) -> Tls | None:
    """A host's files, if its gateways have TLS. Raises `StartupError`."""
    plain = [gateway for gateway in gateways if not gateway.startswith(SCHEME)]
    if not plain:
        return with_defaults(given)
    if given != Tls() or len(plain) < len(gateways):
        raise StartupError(
            f"--gateway {plain[0]}: with TLS, every address must start with {SCHEME}."
        )
    for gateway in plain:
        if not (allow_plaintext or is_local(gateway)):
            raise StartupError(
                f"{gateway} is beyond loopback, so users' settings would cross the network "
                f"unencrypted. Use {SCHEME}{gateway} or, if the network is private, pass "
                "--allow-plaintext."
            )
    return None


class Tunnels:
    def __init__(self, tls: Tls, folder: Path) -> None:
        """Raises `StartupError`."""
        try:
            self._context = ClientFiles(tls).context
        except PemError as error:
            raise StartupError(str(error)) from None
        self._context.set_alpn_protocols(["h2"])
        if len(os.fsencode(folder)) > _MAX_FOLDER_BYTES:
            raise StartupError(f"{folder} is too long a path for sockets. Set a shorter TMPDIR.")
        folder.mkdir(0o700)
        self.folder = folder
        self._failures: dict[str, str] = {}

    @contextlib.asynccontextmanager
    async def to(self, address: str, name: str) -> AsyncIterator[str]:
        """A `unix:` address that leads to `address`, whose certificate must be for `name`."""
        # The same each time, since gRPC's errors quote it, and a repeated error is logged once.
        path = self.folder / hashlib.sha256(address.encode()).hexdigest()[:12]
        carrying: set[asyncio.Task[None]] = set()

        def take(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            carrying.add(task := asyncio.create_task(self._carry((reader, writer), address, name)))
            task.add_done_callback(carrying.discard)
            task.add_done_callback(lambda _: writer.close())

        server = await asyncio.start_unix_server(take, path, limit=MIB)
        try:
            yield f"unix:{path}"
        finally:
            server.close()
            path.unlink(missing_ok=True)
            for task in carrying:
                task.cancel()
            await asyncio.gather(*carrying, return_exceptions=True)

    async def _carry(self, near: Stream, address: str, name: str) -> None:
        host, _, port = address.rpartition(":")
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                reader, writer = await asyncio.open_connection(
                    host.strip("[]"), port, ssl=self._context, server_hostname=name, limit=MIB
                )
        except ConnectionResetError:
            self._report(address, "it hung up in the handshake")
            return
        except OSError as error:
            self._report(address, str(error) or "no answer")
            return
        try:
            if writer.get_extra_info("ssl_object").selected_alpn_protocol() != "h2":
                self._report(address, "ALPN did not choose HTTP/2")
                return
            async with asyncio.TaskGroup() as tasks:
                sending = tasks.create_task(_copy(near[0], writer))
                receiving = tasks.create_task(_copy(reader, near[1]))
                await asyncio.wait([sending, receiving], return_when=asyncio.FIRST_COMPLETED)
                sending.cancel()
                receiving.cancel()
        finally:
            writer.close()
        if receiving.cancelled() or receiving.result():
            self._failures.pop(address, None)
        else:  # In TLS 1.3 a client's certificate is judged after the client's handshake ends.
            self._report(address, "it hung up")

    def _report(self, address: str, failure: str) -> None:
        if failure != self._failures.get(address):
            remedy = remedy_for(failure, SCHEME + address)
            log.warning("Cannot reach the gateway at %s (%s). %s", address, failure, remedy)
        self._failures[address] = failure


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
    """Until either end closes. Returns whether anything came."""
    came = False
    with contextlib.suppress(OSError):
        while data := await reader.read(MIB):
            came = True
            writer.write(data)
            await writer.drain()
    return came
