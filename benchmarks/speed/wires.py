"""The least HTTP/1.1 and gRPC that can carry a call, so that the driver is not the limit.

h2load is as light, but cannot check what a reply says.
"""

import asyncio
import struct

_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GOAWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_WINDOW = 2**30


class Http(asyncio.Protocol):
    """One connection, with one request at a time."""

    def __init__(self, port, path, headers):
        lines = [f"POST {path} HTTP/1.1", f"host: 127.0.0.1:{port}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        self._head = "\r\n".join([*lines, "content-length: %d", "", "%b"]).encode()
        self._buffer = bytearray()
        self._reply = None

    def connection_made(self, transport):
        self.transport = transport

    def connection_lost(self, error):
        if self._reply and not self._reply.done():
            self._reply.set_exception(ConnectionError("The server hung up."))

    def send(self, body):
        self._reply = asyncio.get_running_loop().create_future()
        self.transport.write(self._head % (len(body), body))
        return self._reply

    def data_received(self, data):
        buffer = self._buffer
        buffer += data
        if (start := buffer.find(b"\r\n\r\n") + 4) < 4:
            return
        _, sized, rest = buffer[:start].lower().partition(b"content-length:")
        if sized and len(buffer) >= start + int(rest.partition(b"\r")[0]):
            self._reply.set_result(bytes(buffer[start:]))
            buffer.clear()
        elif not sized and buffer.endswith(b"\r\n0\r\n\r\n"):
            self._reply.set_result(_joined_chunks(buffer, start))
            buffer.clear()


def _joined_chunks(buffer, at):
    chunks = []
    while size := int(buffer[at : (end := buffer.index(b"\r\n", at))], 16):
        chunks.append(buffer[end + 2 : end + 2 + size])
        at = end + size + 4
    return b"".join(chunks)


def _frame(kind, flags, stream, payload=b""):
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


class Grpc(asyncio.Protocol):
    """One connection, with one unary RPC at a time. A failed RPC has an empty reply."""

    def __init__(self, port, path, headers):
        fields = {":method": "POST", ":scheme": "http", ":path": path}
        fields |= {":authority": f"127.0.0.1:{port}", "content-type": "application/grpc"}
        fields |= {"te": "trailers", **headers}
        # The first request puts its fields in HPACK's table, and later ones refer to them.
        self._fields = b"".join(
            b"\x40%c%b%c%b" % (len(name), name.encode(), len(value), value.encode())
            for name, value in fields.items()
        )
        self._known_fields = bytes(0x80 | (61 + n) for n in range(len(fields), 0, -1))
        self._buffer, self._parts = bytearray(), []
        self._stream, self._unacknowledged = -1, 0
        self._reply = None

    def connection_made(self, transport):
        self.transport = transport
        transport.write(
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
            + _frame(_SETTINGS, 0, 0, struct.pack(">HI", 4, _WINDOW))
            + _frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", _WINDOW))
        )

    connection_lost = Http.connection_lost

    def send(self, body):
        self._reply = asyncio.get_running_loop().create_future()
        self._stream += 2
        fields, self._fields = self._fields, self._known_fields
        self.transport.write(
            _frame(_HEADERS, _END_HEADERS, self._stream, fields)
            + _frame(_DATA, _END_STREAM, self._stream, struct.pack(">BI", 0, len(body)) + body)
        )
        return self._reply

    def data_received(self, data):
        buffer, at = self._buffer, 0
        buffer += data
        while len(buffer) - at >= 9:
            head, flags, stream = struct.unpack_from(">IBI", buffer, at)
            if (end := at + 9 + (head >> 8)) > len(buffer):
                break
            self._take(head & 0xFF, flags, stream, buffer[at + 9 : end])
            at = end
        del buffer[:at]

    def _take(self, kind, flags, stream, payload):
        if kind == _DATA:
            self._parts.append(payload)
            self._unacknowledged += len(payload)
            if self._unacknowledged > _WINDOW // 2:
                more, self._unacknowledged = struct.pack(">I", self._unacknowledged), 0
                self.transport.write(_frame(_WINDOW_UPDATE, 0, 0, more))
        elif kind == _RESET or (kind == _HEADERS and flags & _END_STREAM):
            if stream == self._stream and not self._reply.done():
                self._reply.set_result(b"".join(self._parts))
                self._parts.clear()
        elif kind in (_SETTINGS, _PING) and not flags & _ACK:
            self.transport.write(_frame(kind, _ACK, 0, bytes(payload) if kind == _PING else b""))
        elif kind == _GOAWAY:
            self.transport.close()
