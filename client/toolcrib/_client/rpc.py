"""What an operation is, how it sends a request, and how it becomes a method of a client."""

import inspect
from collections.abc import Callable, Coroutine, Generator, MutableSequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast, get_args
from urllib.parse import quote

import grpc
from google.protobuf.descriptor import Descriptor
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from toolcrib._client.link import Link, View, never_sent
from toolcrib._protocol import status
from toolcrib._protocol.errors import InvalidRequestError, LimitError
from toolcrib._protocol.limits import MAX_MESSAGE_BYTES, describe_size
from toolcrib._protocol.worker import AS_USER_HEADER
from toolcrib.v1 import gateway_pb2

T = TypeVar("T")
Response = TypeVar("Response", bound=Message)

DEFAULT_TIMEOUT = 60.0
"""Seconds to wait for an RPC that runs no plugin code."""

SET_UP_TIMEOUT = 300.0
"""Seconds to wait for an RPC that starts workers, which the gateway limits more tightly itself."""

PAGE_SIZE = 1000
_MAX_PROBES = 50
_PROBE_SECONDS = 0.25
_HEALTH_CHECK = "/grpc.health.v1.Health/Check"

if TYPE_CHECKING:
    from toolcrib._client.aio import connection as aio
    from toolcrib._client.blocking import connection as blocking

P = ParamSpec("P")


@dataclass(frozen=True)
class Rpc:
    """One unary exchange for a shell to perform."""

    path: str
    request: bytes
    response_type: type[Message]
    timeout: float | None
    wait_for_ready: bool = False
    as_user: str = ""

    def metadata(self, link: Link) -> tuple[tuple[str, str], ...]:
        if self.as_user:
            return (*link.metadata, (AS_USER_HEADER, quote(self.as_user, safe="")))
        return link.metadata


Operation = Generator[Rpc, Any, T]


def _dropped(error: grpc.RpcError) -> bool:
    """Whether the connection ended under an RPC, with no word from a gateway."""
    lost = error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
    return lost and not never_sent(error) and status.reason_of(error) is None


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
    request.page_size = PAGE_SIZE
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


class Group:
    def __init__(self, scope: "blocking.BoundScope") -> None:
        self._scope = scope


class AsyncGroup:
    def __init__(self, scope: "aio.BoundScope") -> None:
        self._scope = scope


def blocks(
    operation: Callable[Concatenate[View, P], Operation[T]],
) -> Callable[Concatenate[Group, P], T]:
    def method(self: Group, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._scope.connection.run(operation(self._scope.open(), *args, **kwargs))

    _describe(method, operation)
    return method


def awaits(
    operation: Callable[Concatenate[View, P], Operation[T]],
) -> Callable[Concatenate[AsyncGroup, P], Coroutine[Any, Any, T]]:
    async def method(self: AsyncGroup, /, *args: P.args, **kwargs: P.kwargs) -> T:
        view = await self._scope.open()
        return await self._scope.connection.run(operation(view, *args, **kwargs))

    _describe(method, operation)
    return method


def _describe(method: Any, operation: Callable[..., Any]) -> None:
    """Have `help` show the method as it is called: with no view, and returning no generator."""
    signature = inspect.signature(operation)
    view, *others = signature.parameters.values()
    method.__signature__ = signature.replace(
        parameters=[inspect.Parameter("self", view.kind), *others],
        return_annotation=get_args(signature.return_annotation)[-1],
    )
    method.__name__ = method.__qualname__ = operation.__name__
    method.__doc__ = operation.__doc__
