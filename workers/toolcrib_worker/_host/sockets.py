"""Making, connecting and sending on a confined process's sockets.

The host makes every socket and keeps a copy, through which it connects. The call that would let it
fetch one later, `pidfd_getfd`, is forbidden in containers. Once a stream is connected the host lets
go, and takes no part in its traffic.

A datagram can name any address, in memory that a filter cannot read. So a UDP socket is shut for
writing, and the host sends each datagram for it. It gets one of the descriptor numbers whose reads
and writes the filter reports. A copy of it under another number can only receive.
"""

import contextlib
import errno
import os
import select
import socket
import struct
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolcrib_worker._host.network_guard import NetworkGuard
from toolcrib_worker._host.system_calls import SystemCall
from toolcrib_worker._sandbox import kernel, seccomp

MAX_UNCONNECTED = 256

_MAX_ADDRESS_BYTES = 128
_MAX_DATAGRAM_BYTES = 65_535
_MAX_PIECES = 1024
_PATIENCE_MILLISECONDS = 200
_SYN_SENT = "02"
_MESSAGE = struct.Struct("=QI4xQQQQi4x")
_PIECE = struct.Struct("=QQ")
_ON_THE_INTERNET = {(socket.SOCK_STREAM, 0), (socket.SOCK_STREAM, socket.IPPROTO_TCP)}
_ON_THE_INTERNET |= {(socket.SOCK_DGRAM, 0), (socket.SOCK_DGRAM, socket.IPPROTO_UDP)}
_KINDS: dict[int, set[tuple[socket.SocketKind, int]]] = {
    socket.AF_UNIX: {(socket.SOCK_STREAM, 0), (socket.SOCK_SEQPACKET, 0)},
    socket.AF_INET: _ON_THE_INTERNET,
    socket.AF_INET6: _ON_THE_INTERNET,
}
"""The types and protocols of each family that a process may have."""


@dataclass
class _Held:
    descriptor: int
    given_as: Path
    """Where the process that asked for it has it."""
    looks_up_names: bool = False


class Sockets:
    def __init__(self, guard: NetworkGuard, datagram_numbers: range) -> None:
        self._guard = guard
        self._datagram_numbers = datagram_numbers
        self._held: dict[str, _Held] = {}
        """By what a descriptor's link in /proc reads."""
        self._lock = threading.Lock()
        self._closed = False

    def carry_out(self, call: SystemCall) -> None:
        """Answers the call, or raises `OSError`."""
        if call.name == "socket":
            return call.succeed(self._make(call))
        key = _identity(call.process / "fd" / str(call.integer(0)))
        with self._lock:
            held = self._held.get(key)
            # Not `socket.dup`, which would set the mode that the two share to blocking.
            own = socket.socket(fileno=os.dup(held.descriptor)) if held else None
        if not (held and own):
            return self._answer_for_another(call, key)
        with own:
            if call.name == "connect":
                self._connect(call, own, key)
            elif call.name == "listen":
                self._listen(call, own, key)
            elif own.type != socket.SOCK_DGRAM:
                call.proceed()
            elif call.name in seccomp.SEND_CALLS:
                self._send(call, own, held)
            else:
                self._receive(call, own, held)
        return None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._held:
                own = socket.socket(fileno=self._held.popitem()[1].descriptor)
                with own, contextlib.suppress(OSError):
                    own.shutdown(socket.SHUT_RDWR)  # Wakes a thread that waits on it.

    def _answer_for_another(self, call: SystemCall, key: str) -> None:
        """For a descriptor that is connected or listening already, or is no socket."""
        if call.name not in ("connect", "listen"):
            call.proceed()
        elif not key.startswith("socket:"):
            call.fail(errno.ENOTSOCK if key else errno.EBADF)
        elif call.name == "connect":
            call.fail(_outcome_of_connecting(call, key))
        else:
            call.succeed()  # Servers call it again, to change the backlog.

    def _make(self, call: SystemCall) -> int:
        family, flags, protocol = map(call.integer, range(3))
        kind = flags & ~(socket.SOCK_NONBLOCK | socket.SOCK_CLOEXEC)
        if (kind, protocol) not in _KINDS.get(family, ()):
            raise _error(errno.EPROTONOSUPPORT if family in _KINDS else errno.EAFNOSUPPORT)
        descriptors = Path("/proc", _status(call)["Tgid"], "fd")  # It may outlive its thread.
        with self._lock, socket.socket(family, flags, protocol) as new:
            self._forget_closed()
            if self._closed or len(self._held) >= MAX_UNCONNECTED:
                raise _error(errno.EMFILE)
            number = None
            if kind == socket.SOCK_DGRAM:
                with contextlib.suppress(OSError):  # It takes effect, though it reports no peer.
                    new.shutdown(socket.SHUT_WR)
                free = (n for n in self._datagram_numbers if not _identity(descriptors / str(n)))
                if (number := next(free, None)) is None:
                    raise _error(errno.EMFILE)
            on_exec = bool(flags & socket.SOCK_CLOEXEC)
            number = call.give(new.fileno(), close_on_exec=on_exec, number=number)
            key = f"socket:[{os.fstat(new.fileno()).st_ino}]"
            self._held[key] = _Held(new.detach(), descriptors / str(number))
        return number

    def _forget_closed(self) -> None:
        for key, held in list(self._held.items()):
            if _identity(held.given_as) == key:
                continue
            with contextlib.suppress(OSError, StopIteration):  # It may live on as a duplicate.
                held.given_as = next(
                    d for d in held.given_as.parent.iterdir() if _identity(d) == key
                )
                continue
            os.close(self._held.pop(key).descriptor)

    def _let_go(self, key: str) -> None:
        with self._lock:
            if held := self._held.pop(key, None):
                os.close(held.descriptor)

    def _connect(self, call: SystemCall, own: socket.socket, key: str) -> None:
        address = call.read(call.arguments[1], min(max(call.integer(2), 0), _MAX_ADDRESS_BYTES))
        if own.type == socket.SOCK_DGRAM:  # It sends nothing. Resolvers do it to find a route.
            return call.succeed(kernel.call("connect", own.fileno(), address, len(address)))
        if own.family == socket.AF_UNIX:
            failure = self._connect_locally(call, own, address[2:])
        elif self._guard.names.is_server(peer := _peer(own, address)):
            return self._relay_look_ups(call, own, key, peer)
        else:
            self._guard.check(peer[0], peer[1])
            failure = _connect_while_wanted(call, own, peer)
        return self._answer_connect(call, key, failure)

    def _answer_connect(self, call: SystemCall, key: str, failure: int) -> None:
        if failure in (0, errno.EINPROGRESS, errno.EINTR):
            self._let_go(key)
        return call.fail(failure) if failure else call.succeed()

    def _connect_locally(self, call: SystemCall, own: socket.socket, path: bytes) -> int:
        if path.startswith(b"\0"):
            self._guard.check_socket("@" + os.fsdecode(path[1:]))
            return own.connect_ex(path)
        target = os.open(call.process / "cwd" / os.fsdecode(path.partition(b"\0")[0]), os.O_PATH)
        try:
            self._guard.check_socket(_identity(link := Path(f"/proc/self/fd/{target}")))
            return own.connect_ex(str(link))
        finally:
            os.close(target)

    def _relay_look_ups(
        self, call: SystemCall, own: socket.socket, key: str, server: tuple[Any, ...]
    ) -> None:
        """A resolver turns to TCP for a long answer, which the host must see like any other."""
        with socket.create_server(("127.0.0.1", 0)) as relay:
            here = "127.0.0.1" if own.family == socket.AF_INET else "::ffff:127.0.0.1"
            self._answer_connect(call, key, own.connect_ex((here, relay.getsockname()[1])))
            own.close()
            self._guard.names.relay(relay, server, self._guard.check_query)

    def _listen(self, call: SystemCall, own: socket.socket, key: str) -> None:
        if own.family != socket.AF_UNIX:
            self._guard.check_listening(*own.getsockname()[:2])
        own.listen(call.integer(1))
        self._let_go(key)
        call.succeed()

    def _send(self, call: SystemCall, own: socket.socket, held: _Held) -> None:
        data, address = _datagram(call)
        try:
            peer = _peer(own, address) if address else own.getpeername()
        except OSError as error:
            raise error if address else _error(errno.EDESTADDRREQ) from None
        if own.getsockname()[1] == self._guard.names.port:
            raise _error(errno.EACCES)  # It could pose as the name server to itself.
        if self._guard.names.is_server(peer):
            self._guard.check_query(data, peer)
            held.looks_up_names = True
        else:
            self._guard.check(peer[0], peer[1])
        with self._lock, _sender_for(own, peer) as sender:
            sent = sender.sendto(data, socket.MSG_DONTWAIT, peer)
        if call.name == "sendmmsg":  # It sent one message, and the caller comes back for the rest.
            call.write(call.arguments[1] + _MESSAGE.size, struct.pack("=I", sent))
        call.succeed(1 if call.name == "sendmmsg" else sent)

    def _receive(self, call: SystemCall, own: socket.socket, held: _Held) -> None:
        """Look at a name server's answer before the caller reads it."""
        flags = call.integer(seccomp.FLAGS_AT[call.name]) if call.name in seccomp.FLAGS_AT else 0
        if held.looks_up_names and not flags & socket.MSG_ERRQUEUE:
            peek = socket.MSG_PEEK | flags & socket.MSG_DONTWAIT
            answer, sender = own.recvfrom(_MAX_DATAGRAM_BYTES, peek)
            if sender and self._guard.names.is_server(sender):
                self._guard.names.learn(answer)
        call.proceed()


def _connect_while_wanted(call: SystemCall, own: socket.socket, peer: tuple[Any, ...]) -> int:
    """A blocking call must end with its caller, or when a signal waits for that."""
    if not os.get_blocking(own.fileno()) or any(
        own.getsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, 16)
    ):
        return own.connect_ex(peer)
    os.set_blocking(own.fileno(), False)
    try:
        failure = own.connect_ex(peer)
    finally:
        os.set_blocking(own.fileno(), True)
    if failure != errno.EINPROGRESS:
        return failure
    poller = select.poll()
    poller.register(own, select.POLLOUT)
    while not poller.poll(_PATIENCE_MILLISECONDS):
        call.confirm()
        status = _status(call)
        pending = int(status["SigPnd"], 16) | int(status["ShdPnd"], 16)
        if pending & ~int(status["SigBlk"], 16):
            return errno.EINTR
    return own.connect_ex(peer)  # Now it gives the outcome.


def _outcome_of_connecting(call: SystemCall, key: str) -> int:
    """Some clients learn it by connecting again, when the host has let go of the socket."""
    descriptor = call.process / "fd" / str(call.integer(0))
    protocol = os.getxattr(descriptor, "system.sockprotoname").rstrip(b"\0")
    if (table := {b"TCP": "tcp", b"TCPv6": "tcp6"}.get(protocol)) is None:
        return errno.EISCONN
    with (call.process / "net" / table).open() as lines:
        for fields in map(str.split, lines):
            if key == f"socket:[{fields[9]}]":
                return errno.EALREADY if fields[3] == _SYN_SENT else errno.EISCONN
    return errno.ECONNREFUSED


@contextlib.contextmanager
def _sender_for(own: socket.socket, peer: tuple[Any, ...]) -> Iterator[socket.socket]:
    """A socket that sends from the address of `own`, and takes none of its answers."""
    if not own.getsockname()[1]:
        own.bind(("", 0))
    with socket.socket(own.family, socket.SOCK_DGRAM) as sender:
        try:
            for each in (own, sender):
                each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            sender.bind(own.getsockname())
        finally:
            own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        sender.connect((peer[0], peer[1] ^ 1 or 2, *peer[2:]))  # Any port but the one that answers.
        yield sender


def _datagram(call: SystemCall) -> tuple[bytes, bytes]:
    """What a call sends, and the address that it names, if any."""
    _, pointer, size, _, name_at, name_size = call.arguments
    if call.name in ("write", "writev"):
        name_at = 0
    elif call.name != "sendto":
        name_at, name_size, pointer, size, *_ = _MESSAGE.unpack(
            _exactly(call, pointer, _MESSAGE.size)
        )
    if call.name in ("write", "sendto"):
        pieces = [(pointer, size)]
    elif size <= _MAX_PIECES:
        pieces = list(_PIECE.iter_unpack(_exactly(call, pointer, size * _PIECE.size)))
    else:
        raise _error(errno.EMSGSIZE)
    if sum(length for _, length in pieces) > _MAX_DATAGRAM_BYTES:
        raise _error(errno.EMSGSIZE)
    data = b"".join(_exactly(call, *piece) for piece in pieces)
    return data, call.read(name_at, min(name_size % 2**32, _MAX_ADDRESS_BYTES)) if name_at else b""


def _exactly(call: SystemCall, address: int, size: int) -> bytes:
    if len(data := call.read(address, size)) < size:
        raise _error(errno.EFAULT)
    return data


def _peer(own: socket.socket, address: bytes) -> tuple[Any, ...]:
    """A C address as Python writes it for this socket."""
    family, port = int.from_bytes(address[:2], "little"), int.from_bytes(address[2:4])
    if family == socket.AF_INET and len(address) >= 16:
        host = socket.inet_ntop(family, address[4:8])
        return (host, port) if own.family == family else (f"::ffff:{host}", port, 0, 0)
    if family == own.family == socket.AF_INET6 and len(address) >= 24:
        scope = int.from_bytes(address[24:28], "little")
        return socket.inet_ntop(family, address[8:24]), port, 0, scope
    raise _error(errno.EAFNOSUPPORT)


def _identity(link: Path) -> str:
    try:
        return str(link.readlink())
    except OSError:
        return ""


def _status(call: SystemCall) -> dict[str, str]:
    lines = (call.process / "status").read_text(errors="replace").splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))
