"""Turning a service's methods into gRPC handlers, so that none can be reached without a key.

An operation takes the caller and the request. A streaming one, or one that wants the deadline,
also takes the gRPC context.

gRPC reads a unary request whole before it calls the handler. So every RPC is registered as taking
a stream, which is the same on the wire, and the request is read once its key has been checked.
"""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from typing import Any, cast

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from toolcrib import (
    InvalidRequestError,
    LimitError,
    ToolcribError,
)
from toolcrib._process.fair import FairSemaphore
from toolcrib._protocol.status import to_status
from toolcrib_server.api.api import Api, Operation
from toolcrib_server.doors.admission import RECEIVE_SECONDS, internal_error
from toolcrib_server.identity.caller import Caller

Context = grpc.aio.ServicerContext[Any, Any]

_MAX_LISTED = 20_000
"""Items in all of a request's lists together."""

_KINDS: dict[bool, Callable[..., Any]] = {
    False: grpc.stream_unary_rpc_method_handler,
    True: grpc.stream_stream_rpc_method_handler,
}


def parse(kind: Any, data: bytes) -> Any:
    try:
        return kind.FromString(data)
    except DecodeError:
        message = f"The request is not a {kind.DESCRIPTOR.full_name}. Regenerate your client."
        raise InvalidRequestError(message) from None


def _count_listed(message: Message) -> int:
    """It stops counting past the limit."""
    count = 0
    for field, items in message.ListFields():
        if isinstance(items, Sequence) and not isinstance(items, str | bytes):
            count += len(items)
            if field.message_type and count <= _MAX_LISTED:
                count += sum(map(_count_listed, items))
    return count


def add_service(
    server: grpc.aio.Server,
    service: Any,
    api: Api,
    *parts: object,
    name: str = "",
) -> None:
    """Serve every RPC of `service` from the API, or from `parts`."""
    handlers = {}
    for rpc in service.methods:
        handlers[rpc.name] = _KINDS[rpc.server_streaming](
            _guarded(rpc, api.operation(rpc.name, *parts), api),
            response_serializer=GetMessageClass(rpc.output_type).SerializeToString,
        )
    generic = grpc.method_handlers_generic_handler(name or service.full_name, handlers)
    server.add_generic_rpc_handlers([generic])


async def _receive(caller: Caller, context: Context, slots: FairSemaphore) -> bytes:
    await slots.acquire(caller.name)
    try:
        async with asyncio.timeout(RECEIVE_SECONDS):
            data = await context.read()
    except TimeoutError:
        message = f"The request took more than {RECEIVE_SECONDS} s to arrive. Send it again."
        raise InvalidRequestError(message) from None
    finally:
        slots.release(caller.name)
    if data is grpc.aio.EOF:
        raise InvalidRequestError("The request has no message. Send one.")
    return cast(bytes, data)


def _guarded(rpc: MethodDescriptor, method: Operation, api: Api) -> Operation:
    kind = GetMessageClass(rpc.input_type)
    wants_context = "context" in inspect.signature(method).parameters
    reads_for_itself = rpc.client_streaming

    async def serve(caller: Caller, context: Context) -> Any:
        if reads_for_itself:
            return await method(caller, context)
        data = await _receive(caller, context, api.shares.receiving)
        request, large = parse(kind, data), len(data) > _MAX_LISTED
        del data  # Or it would stay for as long as the call runs.
        if large and _count_listed(request) > _MAX_LISTED:
            raise LimitError(f"A request's lists may hold {_MAX_LISTED:,} items. Send fewer.")
        answering = method(caller, request, context) if wants_context else method(caller, request)
        return await answering

    async def handle(_: object, context: Context) -> Any:
        caller = None
        try:
            headers = dict(context.invocation_metadata() or ())
            caller, recheck = await api.auth.authenticate(headers, rpc.name)
            with api.auth.watch(caller, recheck):
                return await api.shares.loop.run(caller.name, serve, caller, context)
        except ToolcribError as error:
            failure = error
            if caller:
                api.auth.note_refusal(caller, rpc.name, error)
        except grpc.aio.BaseError:
            return None  # A read or a write failed because the caller has gone.
        except Exception:
            failure = internal_error(rpc.name)
        return await context.abort_with_status(to_status(failure))

    return handle
