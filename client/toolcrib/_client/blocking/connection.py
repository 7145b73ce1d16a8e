"""Performing operations on a channel, and keeping its sessions open."""

import threading
from contextlib import suppress
from typing import Any, TypeVar

import grpc

from toolcrib._client import approvals, sessions
from toolcrib._client.calls import Call
from toolcrib._client.link import Link, View, dial
from toolcrib._client.rpc import Operation, Rpc, advance
from toolcrib._client.sessions import Leases
from toolcrib._protocol.errors import NotFoundError, UnavailableError
from toolcrib._protocol.models import ErrorCode, ToolEvent, ToolResult
from toolcrib.v1 import gateway_pb2 as pb

T = TypeVar("T")


class Connection:
    """The channel that a client and its sessions share, and the thread that keeps them alive."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self._channel: grpc.Channel | None = None
        self._leases = Leases()
        self._renewer: threading.Thread | None = None
        self._changed = threading.Condition()

    def channel(self) -> grpc.Channel:
        with self._changed:
            if self._channel is None:
                if self.link.closed:
                    raise UnavailableError("The client was closed.")
                self._channel = dial(self.link.locate(), self.link.tls)
            return self._channel

    def run(self, operation: Operation[T]) -> T:
        step = advance(operation, None)
        while isinstance(step, Rpc):
            method: grpc.UnaryUnaryMultiCallable[bytes, Any] = self.channel().unary_unary(
                step.path, response_deserializer=step.response_type.FromString
            )
            try:
                outcome = method(
                    step.request,
                    timeout=step.timeout,
                    metadata=step.metadata(self.link),
                    wait_for_ready=step.wait_for_ready,
                )
            except grpc.RpcError as error:
                outcome = error
            step = advance(operation, outcome)
        return step[0]

    def keep(self, view: View) -> None:
        with self._changed:
            if self._leases.add(view):
                self._changed.notify()
            if self._renewer is None:
                self._renewer = threading.Thread(
                    target=self._keep_alive, name="toolcrib-keep-alive", daemon=True
                )
                self._renewer.start()

    def release(self, view: View) -> None:
        with self._changed:
            self._leases.remove(view)
        self.run(sessions.close_session(view))

    def _keep_alive(self) -> None:
        while self._wait_for_round():
            self._renew()

    def _wait_for_round(self) -> bool:
        with self._changed:
            seconds = self._leases.seconds_to_next_round()
            if seconds is None or self.link.closed:
                self._renewer = None
                return False
            self._changed.wait(seconds)
            return True

    def _renew(self) -> None:
        with self._changed:
            due = self._leases.take_due()
        for view in due:
            if not self.link.closed:
                self.run(sessions.keep_alive(view))

    def close(self) -> None:
        with self._changed:
            self.link.closed = True
            self._changed.notify()
            renewer, views = self._renewer, self._leases.open_views()
        try:
            for view in reversed(views):
                self.release(view)
            if renewer is not None:
                renewer.join()
        finally:
            self.disconnect()

    def disconnect(self) -> None:
        with self._changed:
            channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()


class BoundScope:
    """A view on a connection, which opens its session when it is first needed."""

    def __init__(
        self,
        connection: Connection,
        request: pb.OpenSessionRequest | None,
        parent: "BoundScope | None" = None,
        as_user: str = "",
    ) -> None:
        self.connection = connection
        as_user = parent.view.as_user if parent else as_user
        self.view: View = View(connection.link, needs_session=request is not None, as_user=as_user)
        self._request = request
        self._parent = parent
        self._opening = threading.Lock()

    def open(self) -> View:
        view = self.view
        if not view.ready or view.link.closed:
            with self._opening:
                view.check_not_closed()
                if not view.ready and self._request is not None:
                    parent_id = self._parent.open().session_id if self._parent else ""
                    self.connection.run(sessions.open_session(view, self._request, parent_id))
                    self.connection.keep(view)
        return view

    def close(self) -> None:
        with self._opening:
            self.connection.release(self.view)

    def decided(self, call: Call, result: ToolResult | None) -> bool:
        """Have `on_approval` decide, if the result asks for that. Then the call is sent again."""
        view, handler = self.view, self.view.link.on_approval
        if result is None or handler is None or result.error_code != ErrorCode.APPROVAL_REQUIRED:
            return False
        if request := self.connection.run(approvals.own_to_decide(view, result)):
            self.connection.run(approvals.relay(view, call, request, handler(request)))
        return request is not None

    def notice(self, event: ToolEvent) -> ToolEvent:
        """Have `on_elicit` answer, if the event is a question."""
        if event.kind == "elicit" and (handler := self.view.link.on_elicit):
            request = approvals.question_in(event)
            with suppress(NotFoundError):  # The call ended while the handler thought.
                self.connection.run(approvals.answer(self.view, request.id, handler(request)))
        return event
