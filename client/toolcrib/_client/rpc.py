"""What an operation is, and the state that operations share.

An operation is a generator. It yields each `Rpc` that it needs, is sent the response or thrown the
`grpc.RpcError`, and returns its value. So paging, caching and reconnecting are written once.
"""

import time
from collections.abc import Callable, Generator, MutableSequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, TypeVar, cast
from urllib.parse import quote
from weakref import WeakKeyDictionary

import grpc
from google.protobuf.descriptor import Descriptor
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from toolcrib import _status
from toolcrib._client.endpoint import Locator
from toolcrib._errors import InvalidRequestError, LimitError, ToolcribError, UnavailableError
from toolcrib._limits import MAX_MESSAGE_BYTES, describe_size
from toolcrib._models import ToolkitDefinition
from toolcrib._oversight import Approval, Elicitation
from toolcrib._protocol import AS_USER_HEADER
from toolcrib._tls import remedy_for
from toolcrib.v1 import gateway_pb2

T = TypeVar("T")
Response = TypeVar("Response", bound=Message)

ApprovalHandler = Callable[[Approval], Any]
"""Returns True, False, or "session" to allow the tool for the rest of the session."""

ElicitHandler = Callable[[Elicitation], Any]
"""Returns the form's values, True for yes, False to decline, or None to cancel."""

DEFAULT_TIMEOUT = 60.0
"""Seconds to wait for an RPC that runs no plugin code."""

_PAGE_SIZE = 1000
_MAX_PROBES = 50
_PROBE_SECONDS = 0.25
_HEALTH_CHECK = "/grpc.health.v1.Health/Check"

_NO_CONNECTION = ("failed to connect to all addresses", "errors resolving", "DNS resolution failed")
"""How gRPC begins the status of an RPC that it had nowhere to send. It has no code for that. Should
the wording change, such a call counts as possibly sent, which is the safe mistake."""


@dataclass(frozen=True)
class Rpc:
    """One unary exchange for a shell to perform."""

    path: str
    request: bytes
    response_type: type[Message]
    timeout: float | None
    wait_for_ready: bool = False
    as_user: str = ""

    def metadata(self, link: "Link") -> tuple[tuple[str, str], ...]:
        if self.as_user:
            return (*link.metadata, (AS_USER_HEADER, quote(self.as_user, safe="")))
        return link.metadata


Operation = Generator[Rpc, Any, T]


class Link:
    """What a client and its sessions know about their gateway."""

    def __init__(
        self,
        locator: Locator,
        reconnect_timeout: float,
        on_approval: ApprovalHandler | None,
        on_elicit: ElicitHandler | None,
    ) -> None:
        self._locator = locator
        self.tls = locator.tls
        self.on_approval = on_approval
        self.on_elicit = on_elicit
        self.reconnect_timeout = reconnect_timeout
        self.address = ""
        self.metadata: tuple[tuple[str, str], ...] = ()
        self.reached = False
        """Whether the gateway ever answered. Only then is it worth waiting for it to come back."""
        self.closed = False
        self.toolkits: dict[str, ToolkitDefinition] = {}
        """The toolkits last seen, by name and by alias."""

    def locate(self) -> str:
        """Find the gateway and the key, and return the address."""
        endpoint = self._locator.locate()
        self.address = endpoint.address
        self.metadata = (("authorization", f"Bearer {endpoint.key}"),)
        return self.address

    def may_resend(self, error: grpc.RpcError) -> bool:
        return self.reached and self.reconnect_timeout > 0 and never_sent(error)

    def explain(self, error: grpc.RpcError) -> ToolcribError:
        """The exception for a failed RPC."""
        failure = _status.from_rpc_error(error)
        if _status.reason_of(error):
            return failure
        if never_sent(error):
            cause = str(failure).rpartition("; last error: ")[2]
            remedy = "Check the address, and that `toolcrib serve` is running."
            if not self.reached:
                remedy = remedy_for(cause, self.address) or remedy
            return UnavailableError(f"Cannot reach a gateway at {self.address}. {remedy} ({cause})")
        if error.code() is grpc.StatusCode.UNIMPLEMENTED:
            return ToolcribError(
                f"The server at {self.address} does not know this request. Check that it is a"
                " Toolcrib gateway, and no older than this client."
            )
        if isinstance(failure, UnavailableError):
            return UnavailableError(f"The gateway at {self.address} did not answer ({failure}).")
        return failure


class View:
    """The scope that operations run in: one session's, or the user's."""

    def __init__(self, link: Link, *, needs_session: bool, as_user: str = "") -> None:
        self.link = link
        self.as_user = as_user
        self.session_id = ""
        self.idle_timeout = 0.0
        self.ready = not needs_session
        """Whether operations can run. False before the session opens, and after it closes."""
        self.closed = False

    def check_not_closed(self) -> None:
        if self.link.closed or self.closed:
            what = "client" if self.link.closed else "session"
            raise InvalidRequestError(f"This {what} is closed. Make a new one.")


class Leases:
    """When each open session is next due to be kept alive.

    Views are held weakly, so a session that is dropped without being closed expires.
    """

    def __init__(self) -> None:
        self._due: WeakKeyDictionary[View, float] = WeakKeyDictionary()
        self._next_round = 0.0

    def add(self, view: View) -> bool:
        """Start keeping a session. True if it is due before the round that is being waited for."""
        # A third, so that one lost renewal does not lose the session.
        self._due[view] = time.monotonic() + view.idle_timeout / 3
        return self._due[view] < self._next_round

    def open_views(self) -> list[View]:
        return [view for view in self._due if view.ready]

    def remove(self, view: View) -> None:
        self._due.pop(view, None)

    def take_due(self) -> list[View]:
        now = time.monotonic()
        due = [view for view, at in self._due.items() if at <= now]
        for view in due:
            self.add(view)
        return due

    def seconds_to_next_round(self) -> float | None:
        """None if there is nothing left to keep."""
        self._next_round = min(self._due.values(), default=0.0)
        return max(0.0, self._next_round - time.monotonic()) if self._next_round else None


def never_sent(error: grpc.RpcError) -> bool:
    """Whether an RPC certainly did not leave this process."""
    return (
        error.code() is grpc.StatusCode.UNAVAILABLE
        and (error.details() or "").startswith(_NO_CONNECTION)
        and _status.reason_of(error) is None
    )


def _dropped(error: grpc.RpcError) -> bool:
    """Whether the connection ended under an RPC, with no word from a gateway."""
    lost = error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
    return lost and not never_sent(error) and _status.reason_of(error) is None


@cache
def path_of(request: Descriptor) -> str:
    """The method that takes this type of request. Each has a type of its own."""
    return next(
        f"/{service.full_name}/{method.name}"
        for file in (request.file, gateway_pb2.DESCRIPTOR)
        for service in file.services_by_name.values()
        for method in service.methods
        if method.input_type is request
    )


def once(
    request: Message, response_type: type[Message], timeout: float | None, as_user: str = ""
) -> Rpc:
    payload = request.SerializeToString()
    if len(payload) > MAX_MESSAGE_BYTES:
        raise LimitError(
            f"The request is {describe_size(len(payload))}, past the limit of"
            f" {describe_size(MAX_MESSAGE_BYTES)}. Send less.",
        )
    return Rpc(path_of(request.DESCRIPTOR), payload, response_type, timeout, as_user=as_user)


def reconnect(link: Link, timeout: float | None) -> Operation[None]:
    """Wait a little for a gateway that went away, as for a restart."""
    wait = min(link.reconnect_timeout, timeout or link.reconnect_timeout)
    with suppress(grpc.RpcError):
        yield Rpc(_HEALTH_CHECK, b"", Empty, wait, wait_for_ready=True)


def leave_dead_connection(link: Link, error: grpc.RpcError) -> Operation[None]:
    """gRPC fails an RPC before its channel learns of the break, so the next could meet it too."""
    for _ in range(_MAX_PROBES):
        if link.closed or not _dropped(error):
            return
        try:
            yield Rpc(_HEALTH_CHECK, b"", Empty, _PROBE_SECONDS)
        except grpc.RpcError as again:
            error = again
        else:
            return


def exchange(
    link: Link,
    request: Message,
    response_type: type[Response],
    timeout: float | None,
    as_user: str = "",
    *,
    repeatable: bool = False,
) -> Operation[Response]:
    """One RPC, failing with `grpc.RpcError`.

    It is sent again if it was never sent, or if it is `repeatable` and its replica went away.
    """
    rpc = once(request, response_type, timeout, as_user)
    try:
        response: Response = yield rpc
    except grpc.RpcError as error:
        yield from leave_dead_connection(link, error)
        if not (link.may_resend(error) or (repeatable and not link.closed and _dropped(error))):
            raise
        yield from reconnect(link, timeout)
        response = yield rpc
    link.reached = True
    return response


def send(
    view: View,
    request: Message,
    response_type: type[Response],
    timeout: float = DEFAULT_TIMEOUT,
    *,
    repeatable: bool = False,
) -> Operation[Response]:
    """One RPC, failing with a `ToolcribError`."""
    try:
        return (
            yield from exchange(
                view.link, request, response_type, timeout, view.as_user, repeatable=repeatable
            )
        )
    except grpc.RpcError as error:
        raise view.link.explain(error) from None


def pages(view: View, request: Any, response_type: type[Response]) -> Operation[list[Response]]:
    """Every page of a list."""
    request.page_size = _PAGE_SIZE
    responses: list[Any] = [(yield from send(view, request, response_type))]
    while token := responses[-1].next_page_token:
        request.page_token = token
        responses.append((yield from send(view, request, response_type)))
    return responses


def advance(operation: Operation[T], outcome: Message | grpc.RpcError | None) -> Rpc | tuple[T]:
    """Resume an operation with how its last RPC went: its next RPC, or its value in a tuple."""
    try:
        if isinstance(outcome, grpc.RpcError):
            return operation.throw(outcome)
        return operation.send(outcome)
    except StopIteration as stop:
        return (stop.value,)
    except UnicodeEncodeError:
        raise InvalidRequestError("A name in the request is not valid Unicode text.") from None


def as_model(model: type[T], message: Message) -> T:
    """A dataclass from the message that has the same fields."""
    values = ((field.name, getattr(message, field.name)) for field in fields(cast(Any, model)))
    return model(
        **{
            name: value[:] if isinstance(value, MutableSequence) else value
            for name, value in values
        }
    )
