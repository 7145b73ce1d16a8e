"""Listing tools, and calling one: building the request, and saying how a cut-short call ended."""

import itertools
import os
from collections.abc import Iterable
from typing import Self

import grpc

from toolcrib._client.encoding import MAX_MILLISECONDS, Arguments, listed, milliseconds, to_json
from toolcrib._client.link import Link, View, never_sent
from toolcrib._client.rpc import Operation, exchange, pages, path_of
from toolcrib._formats import json_text
from toolcrib._protocol import status, wire
from toolcrib._protocol.errors import InvalidRequestError, ToolcribError, UnavailableError
from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES, describe_size, utf8_size
from toolcrib._protocol.models import (
    ErrorCode,
    ToolDefinition,
    ToolEvent,
    ToolResult,
)
from toolcrib._protocol.trace_context import current_headers
from toolcrib.v1 import gateway_pb2 as pb

STREAM_TOOL = path_of(pb.StreamToolRequest.DESCRIPTOR)

GRACE_SECONDS = 5.0
"""How long past a call's timeout to wait for the gateway's own, better informed, TIMEOUT."""

_MAX_NAME_CHARS = 4096
"""For a call's tool name and labels together, so that they cannot overfill a shared message."""


class _CallIds:
    """A random prefix and a count: unique without a system call for each."""

    def __init__(self) -> None:
        self._restart()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._restart)

    def _restart(self) -> None:
        self._prefix = os.urandom(10).hex()
        self._count = itertools.count(1)

    def new(self) -> str:
        return f"{self._prefix}-{next(self._count)}"


_call_ids = _CallIds()


class Call:
    """One call. `result` is set from the start if the call is not worth sending."""

    __slots__ = ("id", "request", "result", "size", "timeout", "tool")

    def __init__(
        self,
        tool: str,
        arguments: Arguments,
        timeout: float | None,
        run_id: str | None,
        thread_id: str | None,
        resource_id: str | None,
        approval_id: str | None,
    ) -> None:
        self.id = _call_ids.new()
        self.tool = tool
        self.timeout = timeout
        self.result: ToolResult | None = None
        self.size = len(tool) + len(run_id or "") + len(thread_id or "") + len(resource_id or "")
        self.size += len(approval_id or "")
        if self.size > _MAX_NAME_CHARS:
            raise InvalidRequestError("The tool's name, or one of the call's labels, is too long.")
        try:
            self.request = pb.CallToolRequest(
                tool=tool,
                arguments_json=self._encode(arguments),
                timeout_ms=milliseconds(timeout, "timeout"),
                call_id=self.id,
                run_id=run_id or "",
                thread_id=thread_id or "",
                resource_id=resource_id or "",
                approval_id=approval_id or "",
            )
        except UnicodeEncodeError:
            raise InvalidRequestError("The tool's name, or a label, is not valid text.") from None
        if headers := current_headers():
            self.request.traceparent, self.request.tracestate = headers
            self.size += sum(map(len, headers))

    def _encode(self, arguments: Arguments) -> str:
        try:
            text = to_json(arguments)
        except json_text.JsonError as error:
            message = f"The arguments cannot be sent: {error}."
            self.result = self._failure(ErrorCode.INVALID_ARGUMENTS, message)
            return ""
        size = utf8_size(text)
        if size > MAX_PAYLOAD_BYTES:
            self.result = self._failure(
                ErrorCode.TOO_LARGE,
                f"The arguments are {describe_size(size)}, past the limit of"
                f" {describe_size(MAX_PAYLOAD_BYTES)}. Send less in one call.",
            )
            return ""
        self.size += size
        return text

    def bind(self, view: View) -> Self:
        """Name the session, which may have opened since the call was made."""
        self.request.session_id = view.session_id
        if view.as_user:
            self.request.as_user = view.as_user
        if view.link.on_approval:
            self.request.new_approval = True  # Equal calls at once must not share one.
        return self

    @property
    def deadline(self) -> float | None:
        """Seconds after which to stop waiting for the gateway."""
        if self.timeout is None:
            return None
        return min(self.timeout, MAX_MILLISECONDS / 1000) + GRACE_SECONDS

    def _failure(self, code: ErrorCode, message: str, *, unknown: bool = False) -> ToolResult:
        return ToolResult(
            success=False,
            tool_name=self.tool,
            error=message,
            error_code=code.value,
            outcome_unknown=unknown,
            call_id=self.id,
        )

    def timed_out(self, *, sent: bool) -> ToolResult:
        message = f"No result arrived within {self.timeout:g} s."
        return self._failure(ErrorCode.TIMEOUT, message, unknown=sent)

    def cancelled(self) -> ToolResult:
        message = "The stream was closed before the call ended."
        return self._failure(ErrorCode.CANCELLED, message, unknown=True)

    def cut_short(self, cause: ToolcribError, *, sent: bool) -> ToolcribError:
        """This call's own exception for `cause`, which other calls may share."""
        if not isinstance(cause, UnavailableError):
            return type(cause)(*cause.args)
        message = f"{cause} Call {self.id} may or may not have run." if sent else str(cause)
        return UnavailableError(message, call_id=self.id, outcome_unknown=sent)

    def failed(self, link: Link, error: grpc.RpcError, *, started: bool = False) -> ToolResult:
        """The result of a call whose own RPC failed, if that is a timeout. Otherwise raises."""
        if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED and self.timeout is not None:
            return self.timed_out(sent=True)
        if status.reason_of(error) or never_sent(error):
            raise self.cut_short(link.explain(error), sent=started) from None
        raise self.cut_short(broken(link, error), sent=True) from None


def broken(link: Link, error: grpc.RpcError | None) -> ToolcribError:
    """The exception for a transport's failure under calls, whichever status gRPC chose for it."""
    if error is not None and error.code() is grpc.StatusCode.UNIMPLEMENTED:
        return link.explain(error)
    cause = "it ended early" if error is None else error.details() or error.code().name
    return UnavailableError(f"The connection to the gateway at {link.address} broke ({cause}).")


def call_tool(link: Link, call: Call) -> Operation[ToolResult]:
    """A call on an RPC of its own."""
    try:
        reply = yield from exchange(link, call.request, pb.CallToolResponse, call.deadline)
    except grpc.RpcError as error:
        return call.failed(link, error)
    return wire.decode_result(reply.result)


class StreamedCall:
    """What has arrived of a call on StreamTool."""

    def __init__(self, link: Link, call: Call, *, gather_chunks: bool) -> None:
        self.call = call
        self._gather_chunks = gather_chunks
        self._link = link
        self._started = False
        self._resent = False

    def request(self, view: View) -> pb.StreamToolRequest:
        call = self.call.bind(view).request
        return pb.StreamToolRequest(
            call=call,
            gather_chunks=self._gather_chunks,
            no_elicitation=self._gather_chunks and not self._link.on_elicit,
        )

    @property
    def result(self) -> ToolResult:
        if self.call.result is None:
            raise InvalidRequestError("The call has no result yet. Read its events to the end.")
        return self.call.result

    def read(self, message: pb.StreamToolResponse) -> list[ToolEvent]:
        self._started = self._link.reached = True
        if message.HasField("result"):
            self.call.result = wire.decode_result(message.result)
        return [event for raw in message.events if (event := wire.decode_event(raw))]

    def start_again(self) -> None:
        self.call.result = None
        self._started = self._resent = False

    def should_resend(self, error: grpc.RpcError) -> bool:
        resend = not self._started and not self._resent and self._link.may_resend(error)
        self._resent |= resend
        return resend

    def end(self, error: grpc.RpcError | None) -> None:
        """The RPC is over. Raises if that leaves the call with no result."""
        if self.call.result is not None:
            return
        if error is None:
            raise self.call.cut_short(broken(self._link, None), sent=True)
        self.call.result = self.call.failed(self._link, error, started=self._started)

    def abandon(self) -> None:
        self.call.result = self.call.result or self.call.cancelled()


def list_tools(
    view: View,
    *,
    tags: Iterable[str] | None = None,
    query: str | None = None,
    include_deferred: bool = False,
) -> Operation[list[ToolDefinition]]:
    """The tools in view: all, or those with any of these tags.

    A `query` gives the 100 that best match its words, best first, and searches deferred tools too.
    """
    request = pb.ListToolsRequest(
        session_id=view.session_id,
        tags=listed(tags),
        query=query or "",
        include_deferred=include_deferred,
    )
    replies = yield from pages(view, request, pb.ListToolsResponse)
    return [wire.decode_tool(tool) for reply in replies for tool in reply.tools]
