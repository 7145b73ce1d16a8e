"""`Client`: the shell that blocks. One client may be shared by many threads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self, TypeVar

import grpc

from toolcrib._client import approvals, calls, operations
from toolcrib._client.admin import Admin
from toolcrib._client.approvals import Approvals
from toolcrib._client.calls import Arguments, Call, StreamedCall
from toolcrib._client.connections import Connections
from toolcrib._client.dialing import dial
from toolcrib._client.endpoint import Locator
from toolcrib._client.groups import Group, blocks
from toolcrib._client.library import Prompts, Resources
from toolcrib._client.rpc import (
    ApprovalHandler,
    ElicitHandler,
    Leases,
    Link,
    Operation,
    Rpc,
    View,
    advance,
    leave_dead_connection,
    reconnect,
)
from toolcrib._client.runs import Runs
from toolcrib._client.state import State
from toolcrib._client.toolkits import Toolkits
from toolcrib._errors import InvalidRequestError, NotFoundError, UnavailableError
from toolcrib._models import ErrorCode, ToolEvent, ToolResult
from toolcrib._tls import Tls
from toolcrib.v1 import gateway_pb2 as pb

T = TypeVar("T")


class _Connection:
    """The channel that a client and its sessions share, and the thread that keeps them alive."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self._channel: grpc.Channel | None = None
        self._leases = Leases()
        self._keeper: threading.Thread | None = None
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
            if self._keeper is None:
                self._keeper = threading.Thread(
                    target=self._keep_alive, name="toolcrib-keep-alive", daemon=True
                )
                self._keeper.start()

    def release(self, view: View) -> None:
        with self._changed:
            self._leases.remove(view)
        self.run(operations.close_session(view))

    def _keep_alive(self) -> None:
        while self._wait_for_round():
            self._renew()

    def _wait_for_round(self) -> bool:
        with self._changed:
            seconds = self._leases.seconds_to_next_round()
            if seconds is None or self.link.closed:
                self._keeper = None
                return False
            self._changed.wait(seconds)
            return True

    def _renew(self) -> None:
        with self._changed:
            due = self._leases.take_due()
        for view in due:
            if not self.link.closed:
                self.run(operations.keep_alive(view))

    def close(self) -> None:
        with self._changed:
            self.link.closed = True
            self._changed.notify()
            keeper, views = self._keeper, self._leases.open_views()
        try:
            for view in reversed(views):
                self.release(view)
            if keeper is not None:
                keeper.join()
        finally:
            self.disconnect()

    def disconnect(self) -> None:
        with self._changed:
            channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()


class _Scope:
    """A view on a connection, which opens its session when it is first needed."""

    def __init__(
        self,
        connection: _Connection,
        request: pb.OpenSessionRequest | None,
        parent: "_Scope | None" = None,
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
                    self.connection.run(operations.open_session(view, self._request, parent_id))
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


class ToolStream:
    """A call's events as they happen, then its `result`. Leaving the block cancels the call."""

    def __init__(self, scope: _Scope, call: Call, *, gather_chunks: bool) -> None:
        self._scope = scope
        self._stream = StreamedCall(scope.view.link, call, gather_chunks=gather_chunks)
        self._rpc: Any = None
        self._events: Iterator[ToolEvent] = iter(())

    @property
    def result(self) -> ToolResult:
        """How the call ended, once the events are read. CANCELLED if the block was left before."""
        return self._stream.result

    def __enter__(self) -> Self:
        if self._rpc is None and self._stream.call.result is None:
            self._scope.open()
            self._send()
            self._events = self._read()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> ToolEvent:
        return next(self.__enter__()._events)

    def close(self) -> None:
        """Cancel the call, unless it has ended."""
        self._stream.abandon()
        if self._rpc is not None:
            self._rpc.cancel()
            self._events = iter(())

    def _send(self) -> None:
        connection, stream = self._scope.connection, self._stream
        method: grpc.UnaryStreamMultiCallable[Any, Any] = connection.channel().unary_stream(
            calls.STREAM_TOOL,
            pb.StreamToolRequest.SerializeToString,
            pb.StreamToolResponse.FromString,
        )
        self._rpc = method(
            stream.request(self._scope.view),
            timeout=stream.call.deadline,
            metadata=connection.link.metadata,
        )

    def _read(self) -> Iterator[ToolEvent]:
        scope, stream = self._scope, self._stream
        while True:
            try:
                for message in self._rpc:
                    yield from map(scope.notice, stream.read(message))
            except grpc.RpcError as error:
                scope.connection.run(leave_dead_connection(scope.connection.link, error))
                if not stream.should_resend(error):
                    return stream.end(error)
                scope.connection.run(reconnect(scope.connection.link, stream.call.timeout))
            else:
                if not scope.decided(stream.call, stream.call.result):
                    return stream.end(None)
                stream.start_again()
            self._send()


class Tools(Group):
    """Finding and calling tools."""

    list = blocks(operations.list_tools)

    def call(
        self,
        tool: str,
        arguments: Arguments = None,
        *,
        timeout: float | None = None,
        on_event: Callable[[ToolEvent], object] | None = None,
        run_id: str | None = None,
        thread_id: str | None = None,
        resource_id: str | None = None,
        approval_id: str | None = None,
    ) -> ToolResult:
        """Call a tool and wait for its result. A streaming tool's chunks are a list in `data`.

        `arguments` is a mapping, or JSON text that is sent unchanged. `timeout` is in seconds. A
        tool's failure is a result; a failure to reach the gateway raises `UnavailableError`.
        """
        call = Call(tool, arguments, timeout, run_id, thread_id, resource_id, approval_id)
        scope = self._scope
        if on_event is None and scope.view.link.on_elicit is None:
            view = scope.open()
            while True:
                result = call.result or scope.connection.run(
                    calls.call_tool(view.link, call.bind(view))
                )
                if result.success or not scope.decided(call, result):
                    return result
        with ToolStream(scope, call, gather_chunks=True) as events:
            for event in events:
                if on_event:
                    on_event(event)
        return events.result

    def stream(
        self,
        tool: str,
        arguments: Arguments = None,
        *,
        timeout: float | None = None,
        run_id: str | None = None,
        thread_id: str | None = None,
        resource_id: str | None = None,
        approval_id: str | None = None,
    ) -> ToolStream:
        """Call a tool and read its events at your own pace, in a `with` block."""
        call = Call(tool, arguments, timeout, run_id, thread_id, resource_id, approval_id)
        return ToolStream(self._scope, call, gather_chunks=False)


class Session:
    """A temporary scope. It opens on entering the block or on first use, and is kept alive."""

    def __init__(self, scope: _Scope) -> None:
        self._scope = scope
        self.toolkits = Toolkits(scope)
        self.tools = Tools(scope)
        self.state = State(scope)
        self.connections = Connections(scope)
        self.approvals = Approvals(scope)
        self.runs = Runs(scope)
        self.resources = Resources(scope)
        self.prompts = Prompts(scope)

    @property
    def id(self) -> str:
        """The session's id. Empty until it opens, and for a client without a session."""
        return self._scope.view.session_id

    def session(
        self,
        toolkits: Iterable[Mapping[str, Any]] | None = None,
        *,
        inherit: bool = True,
        idle_timeout: float | None = None,
        record: bool = False,
        replay: str | None = None,
    ) -> "Session":
        """A session inside this one, on the same channel.

        An entry is `{"toolkit": ..., "config": {...}}` or `{"use": NAME}`, and may have `name` and
        `tools`. With `inherit=False` the session sees only these and the operator's toolkits.
        `idle_timeout` is how many seconds it outlives a process that dies without closing it.
        `record` keeps its calls, and `replay` serves them back from the recording session's id.
        """
        request = operations.session_request(toolkits, inherit, idle_timeout, record, replay)
        return Session(_Scope(self._scope.connection, request, self._scope))

    def close(self) -> None:
        """End the session and delete its configurations."""
        self._scope.close()

    def __enter__(self) -> Self:
        self._scope.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Client(Session):
    """A connection to a gateway, with a private session unless `session` is false.

    `address` and `key` default to TOOLCRIB_URL and TOOLCRIB_KEY, then to the gateway that serves
    from `data_dir`. A request that finds the gateway gone waits `reconnect_timeout` seconds for it.
    An `https://` address is reached over TLS, with the files that `tls` names.

    `on_approval` decides destructive calls in line, where the role may approve its own: it returns
    True, False or "session". `on_elicit` answers a running tool's questions.
    """

    def __init__(
        self,
        address: str | None = None,
        key: str | None = None,
        *,
        session: bool = True,
        data_dir: str | os.PathLike[str] | None = None,
        tls: Tls | None = None,
        reconnect_timeout: float = 3.0,
        on_approval: ApprovalHandler | None = None,
        on_elicit: ElicitHandler | None = None,
    ) -> None:
        connection = _Connection(
            Link(Locator(address, key, data_dir, tls), reconnect_timeout, on_approval, on_elicit)
        )
        super().__init__(_Scope(connection, operations.session_request() if session else None))
        self.admin = Admin(self._scope)

    def as_user(self, user_id: str) -> Session:
        """The saved scope of one of this backend's end users, on the same channel."""
        if not user_id:  # On the wire, no id means the backend itself.
            raise InvalidRequestError("An end user's id cannot be empty.")
        return Session(_Scope(self._scope.connection, None, as_user=user_id))

    def close(self) -> None:
        """Close the sessions that are still open, and the channel."""
        self._scope.connection.close()

    def __enter__(self) -> Self:
        try:
            return super().__enter__()
        except BaseException:
            self._scope.connection.disconnect()
            raise
