"""Turning a service's methods into gRPC handlers, so that none can be reached without a key.

Each RPC is served by the method of the same name in snake case. It takes the caller and the
request; a streaming one, or one that wants the deadline, also takes the gRPC context.
"""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, cast

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from toolcrib import AuthenticationError, InvalidRequestError, PermissionDeniedError, ToolcribError
from toolcrib._protocol.status import to_status
from toolcrib._protocol.worker import AS_USER_HEADER
from toolcrib_server.doors.admission import end_user_id, internal_error
from toolcrib_server.services import Services

Context = grpc.aio.ServicerContext[Any, Any]
Method = Callable[..., Awaitable[Any]]

_KINDS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


def parse(kind: Any, data: bytes) -> Any:
    try:
        return kind.FromString(data)
    except DecodeError:
        message = f"The request is not a {kind.DESCRIPTOR.full_name}. Regenerate your client."
        raise InvalidRequestError(message) from None


def method_for(rpc: MethodDescriptor, parts: Sequence[object]) -> Method:
    wanted = re.sub("(?<!^)(?=[A-Z])", "_", rpc.name).lower()
    (method,) = (getattr(part, wanted) for part in parts if hasattr(part, wanted))
    return cast(Method, method)


def add_service(
    server: grpc.aio.Server,
    service: Any,
    services: Services,
    *parts: object,
    name: str = "",
) -> None:
    """Serve every RPC of `service` from whichever of `parts` has its method."""
    handlers = {}
    for rpc in service.methods:
        handlers[rpc.name] = _KINDS[rpc.client_streaming, rpc.server_streaming](
            _guarded(rpc, method_for(rpc, parts), services),
            response_serializer=GetMessageClass(rpc.output_type).SerializeToString,
        )
    generic = grpc.method_handlers_generic_handler(name or service.full_name, handlers)
    server.add_generic_rpc_handlers([generic])


def _guarded(rpc: MethodDescriptor, method: Method, services: Services) -> Method:
    kind = GetMessageClass(rpc.input_type)
    wants_context = "context" in inspect.signature(method).parameters
    reads_for_itself = rpc.client_streaming

    async def handle(data: bytes, context: Context) -> Any:
        metadata = dict(context.invocation_metadata() or ())
        authorization, identities = str(metadata.get("authorization", "")), services.identities
        caller, as_user = None, ""
        try:
            caller = await identities.authenticate(authorization)
            if AS_USER_HEADER in metadata:  # Even empty: a lost id must not mean the backend.
                as_user = end_user_id(str(metadata[AS_USER_HEADER]))
                caller = await identities.end_user(caller, as_user)
            check = partial(identities.authenticate, authorization, as_user, again=True)
            with services.watch.over(caller, check):
                if reads_for_itself:
                    return await method(caller, context)
                if wants_context:
                    return await method(caller, parse(kind, data), context)
                return await method(caller, parse(kind, data))
        except ToolcribError as error:
            failure = error
            if isinstance(error, AuthenticationError | PermissionDeniedError):
                services.audit.refused(caller, rpc.name, error)
        except grpc.aio.BaseError:
            return None  # A read or a write failed because the caller has gone.
        except Exception:
            failure = internal_error(rpc.name)
        return await context.abort_with_status(to_status(failure))

    return handle
