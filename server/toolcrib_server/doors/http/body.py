"""Reading a request's body, within limits."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from toolcrib._protocol.limits import describe_size
from toolcrib_server.doors.admission import RECEIVE_SECONDS
from toolcrib_server.sharing.budget import Lease

NO_ROOM = "The gateway holds too much of your data (limits.buffer_mib). Send less at once."


class BodyError(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


async def read_body(receive: Receive, declared_size: str, limit: int, lease: Lease) -> bytes:
    """The body's size stays on the lease. Raises `BodyError` or `ClientDisconnect`."""
    body, more = bytearray(), True
    declared = int(declared_size) if declared_size.isdigit() else 0
    try:
        async with asyncio.timeout(RECEIVE_SECONDS):
            while more and max(declared, len(body)) <= limit:
                event = await receive()
                if event["type"] == "http.disconnect":
                    raise ClientDisconnect
                if not lease.take(len(part := event.get("body", b""))):
                    raise BodyError(NO_ROOM, 429)
                body += part
                more = event.get("more_body", False)
    except TimeoutError:
        message = f"The message took more than {RECEIVE_SECONDS} s to arrive. Send it again."
        raise BodyError(message, 408) from None
    if max(declared, len(body)) > limit:
        raise BodyError(f"A message may take {describe_size(limit)}. Send less at a time.", 413)
    return bytes(body)
