"""A plugin that sends a word to an address in each way that there is."""

import ctypes
import os
import socket
import struct
import subprocess
import sys
import threading
from typing import Annotated, Any

from pydantic import BaseModel

from toolcrib_worker import Context, NetworkHost, SetupContext, Toolkit

WORD = b"hello"
libc = ctypes.CDLL(None, use_errno=True)


def packed(host, port):
    return struct.pack("=H", socket.AF_INET) + port.to_bytes(2) + socket.inet_aton(host) + bytes(8)


def new(host, kind=socket.SOCK_STREAM):
    made = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind)
    made.settimeout(5)
    return made


def tcp(host, port):
    with socket.create_connection((host, port)) as stream:
        stream.sendall(WORD)


def without_blocking(host, port):
    with socket.create_connection((host, port), timeout=5) as stream:
        stream.sendmsg([WORD])


def program(host, port):
    code = f"import socket; socket.create_connection(({host!r}, {port})).sendall({WORD!r})"
    subprocess.run([sys.executable, "-S", "-c", code], check=True, capture_output=True)


def fast_open(host, port):
    new(host).sendto(WORD, socket.MSG_FASTOPEN, (host, port))


def connected(host, port):
    with new(host, socket.SOCK_DGRAM) as udp:
        udp.connect((host, port))
        os.writev(udp.fileno(), [WORD[:2], WORD[2:]])


def sendmmsg(host, port):
    data, name = ctypes.create_string_buffer(WORD), ctypes.create_string_buffer(packed(host, port))
    piece = ctypes.create_string_buffer(struct.pack("PN", ctypes.addressof(data), len(WORD)))
    fields = ctypes.addressof(name), 16, ctypes.addressof(piece), 1, 0, 0, 0, 0
    message = ctypes.create_string_buffer(struct.pack("PIPNPNi4xI4x", *fields))
    with new(host, socket.SOCK_DGRAM) as udp:
        if libc.sendmmsg(udp.fileno(), message, 1, 0) != 1:
            raise OSError(ctypes.get_errno(), "sendmmsg")
    assert message.raw[56] == len(WORD)


def copied(host, port):
    with new(host, socket.SOCK_DGRAM) as udp, udp.dup() as copy:
        copy.sendmsg([WORD], [], 0, (host, port))


def echoed(host, port):
    with new(host, socket.SOCK_DGRAM) as udp:
        for _ in range(50):
            udp.sendto(WORD, (host, port))
            answer, sender = udp.recvfrom(100)
            assert (answer, sender[:2]) == (WORD, (host, port))


def local(path, _):
    with socket.socket(socket.AF_UNIX) as stream:
        stream.connect(path.replace("@", "\0"))
        stream.sendall(WORD)


def within_itself(*_):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("own.sock")
        server.listen()
        local("own.sock", 0)
        assert server.accept()[0].recv(100) == WORD


def free_port(host, _):
    with new(host) as first:
        first.bind((host, 0))
        address = first.getsockname()
    with socket.create_server(address):
        tcp(*address)


WAYS = {
    **{way.__name__: way for way in (tcp, without_blocking, program, fast_open, connected)},
    **{way.__name__: way for way in (sendmmsg, copied, echoed, local, within_itself, free_port)},
    "sendto": lambda host, port: new(host, socket.SOCK_DGRAM).sendto(WORD, (host, port)),
    "sendmsg": lambda host, port: new(host, socket.SOCK_DGRAM).sendmsg([WORD], [], 0, (host, port)),
    "listen": lambda host, port: socket.create_server((host, port)).close(),
    "ping": lambda *_: socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP),
    "multipath": lambda *_: socket.socket(socket.AF_INET, socket.SOCK_STREAM, 262),
    "unix_datagram": lambda *_: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM),
    "datagram_pair": lambda *_: socket.socketpair(type=socket.SOCK_DGRAM),
    "source_route": lambda host, _: new(host).setsockopt(0, socket.IP_OPTIONS, b"\1\1\1\1"),
}


def dial(way: str, host: str = "127.0.0.1", port: int = 0, quietly: bool = False) -> None:
    """Send a word."""
    try:
        WAYS[way](host, port)
    except OSError:
        if not quietly:
            raise


def race(allowed: int, forbidden: int) -> int:
    """Connect many times while another thread changes the address. Returns how often it worked."""
    address, done = ctypes.create_string_buffer(packed("127.0.0.1", allowed)), threading.Event()

    def flip():
        while not done.is_set():
            for port in (forbidden, allowed):
                ctypes.memmove(address, packed("127.0.0.1", port), 16)
                os.sched_yield()

    threading.Thread(target=flip).start()
    connections = 0
    for _ in range(100):
        with socket.socket() as stream:
            connections += libc.connect(stream.fileno(), address, 16) == 0
    done.set()
    return connections


dialler = Toolkit("dialler")
dialler.tool(side_effects="read")(dial)
dialler.tool(side_effects="read")(race)


class Settings(BaseModel):
    url: Annotated[str, NetworkHost()]
    mirrors: Annotated[list[str], NetworkHost()] = []


marked = Toolkit("dialler_marked", config=Settings)
marked.tool(side_effects="read")(dial)


@marked.lifespan
async def keep(setup: SetupContext):
    yield setup.network


@marked.tool(side_effects="read")
async def resolve(ctx: Context, port: int) -> Any:
    """Ask the SDK."""
    return await ctx.state.resolve("127.0.0.1", port)
