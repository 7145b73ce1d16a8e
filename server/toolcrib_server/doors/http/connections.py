"""Limits on an HTTP connection, which uvicorn leaves to a proxy."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

from toolcrib_server.doors.admission import HEADER_SECONDS, max_connections

WRITE_SECONDS = 30
"""How long a client may leave its answer unread."""


class LimitedConnection(H11Protocol):
    """On h11, since with httptools uvicorn puts no limit on a request's headers."""

    _header_timer: asyncio.TimerHandle | None = None
    _write_timer: asyncio.TimerHandle | None = None
    _idle_since = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._idle_since = self.loop.time()
        self._time_headers()
        if len(self.connections) > max_connections():
            self._close_idlest()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in (self._header_timer, self._write_timer):
            if timer:
                timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._time_headers()

    def on_response_complete(self) -> None:
        self._idle_since = self.loop.time()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_timer = self.loop.call_later(WRITE_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        if self._write_timer:
            self._write_timer.cancel()
        super().resume_writing()

    @property
    def _idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _time_headers(self) -> None:
        if self._idle and not self._header_timer:
            self._header_timer = self.loop.call_later(HEADER_SECONDS, self._close_if_idle)
        elif self._header_timer and not self._idle:
            self._header_timer.cancel()
            self._header_timer = None

    def _close_if_idle(self) -> None:
        self._header_timer = None
        if self._idle:
            self.transport.abort()

    def _close_idlest(self) -> None:
        """A tenth of those with no request, which is this new one if all others have one."""
        ours = (each for each in self.connections if isinstance(each, LimitedConnection))
        idle = sorted((each for each in ours if each._idle), key=lambda each: each._idle_since)
        for each in idle[: len(idle) // 10 + 1]:
            self.connections.discard(each)
            each.transport.abort()
