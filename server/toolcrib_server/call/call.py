"""One call, from its arrival to its answer."""

import asyncio
import math
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from toolcrib import ErrorCode, InvalidRequestError, Problem, ToolEvent, ToolResult
from toolcrib._protocol.limits import MAX_PAYLOAD_BYTES, describe_size, utf8_size
from toolcrib._protocol.outbox import Outbox
from toolcrib._protocol.wire import result_size
from toolcrib.v1 import gateway_pb2
from toolcrib.v1.worker_pb2 import Answer, Ask, Span
from toolcrib_server.audit.log import Condition
from toolcrib_server.audit.masking import Masked
from toolcrib_server.audit.rows import Row
from toolcrib_server.call.arguments import Arguments, mask_unchecked
from toolcrib_server.catalog.entry import Target
from toolcrib_server.identity.caller import Caller, Rule
from toolcrib_server.identity.redaction import Redactor
from toolcrib_server.pool.in_flight import InFlightCall
from toolcrib_server.refusal import Refusal
from toolcrib_server.sharing.budget import Budget, Lease
from toolcrib_server.tasks import Tasks

_ID = "[A-Za-z0-9_-]{0,64}"
_IDS = re.compile(f"{_ID} {_ID} {_ID}")
_MAX_LABEL_BYTES = 256

_NO_SECRETS = Redactor()


def new_call_id() -> str:
    """Ids rise with time, so that the audit log's indexes grow at one end."""
    return f"{time.time_ns() // 1_000_000:011x}{secrets.token_hex(7)}"


def out_of_memory() -> Refusal:
    return Refusal(
        ErrorCode.OVERLOADED,
        "The gateway holds too much data for calls in progress (limits.buffer_mib). "
        "Read your open streams, or try again shortly.",
        retryable=True,
    )


_SMALL_RESULT = 4096


@dataclass(slots=True)
class CallRequest:
    tool: str
    arguments_json: str = field(default="", repr=False)
    session_id: str = ""
    timeout: float = 0.0
    """Seconds. Zero means the default."""
    call_id: str = ""
    run_id: str = ""
    thread_id: str = ""
    resource_id: str = ""
    approval_id: str = ""
    new_approval: bool = False
    answers_questions: bool = False
    traceparent: str = ""
    tracestate: str = ""
    over_mcp: bool = False

    def check(self) -> None:
        """Raises `InvalidRequestError`."""
        if not _IDS.fullmatch(f"{self.call_id} {self.run_id} {self.approval_id}"):
            names = ("call_id", "run_id", "approval_id")
            name = next(name for name in names if not re.fullmatch(_ID, getattr(self, name)))
            raise InvalidRequestError(f'{name} may have up to 64 letters, digits, "-" and "_".')
        if self.thread_id or self.resource_id:
            longest = max(utf8_size(self.thread_id), utf8_size(self.resource_id))
            if longest > _MAX_LABEL_BYTES:
                limit = _MAX_LABEL_BYTES
                raise InvalidRequestError(f"thread_id and resource_id may have {limit} bytes each.")


def decode_call(
    request: gateway_pb2.CallToolRequest, *, answers_questions: bool = False
) -> CallRequest:
    return CallRequest(
        request.tool,
        request.arguments_json,
        request.session_id,
        request.timeout_ms / 1000,
        request.call_id,
        request.run_id,
        request.thread_id,
        request.resource_id,
        request.approval_id,
        request.new_approval,
        answers_questions,
        request.traceparent,
        request.tracestate,
    )


Callback = Callable[["Call", dict[str, Any]], Awaitable[Any]]
"""Serves a running tool. Its parameters are unchecked. Raises `Refusal` or `ToolcribError`."""


class Responder(Protocol):
    async def answer(self, call: "Call", ask: Ask) -> Answer: ...


class CallSpan(Protocol):
    @property
    def ids(self) -> dict[str, str]: ...

    @property
    def headers(self) -> tuple[str, str]: ...

    def sent_to(self, worker_id: str) -> None: ...

    def adopt(self, span: Span, redact: Redactor) -> None: ...

    def end(self, call: "Call", result: ToolResult) -> None: ...


class Journal(Protocol):
    """What a call keeps of its tool's inner calls. The `journal` package has the rest."""

    async def admit(self, call: "Call", target: Target) -> None: ...

    def guard(self, call: "Call", condition: Condition) -> Condition: ...


class Call:
    """A door keeps it open, in a `with` block or until `release`, while it holds the result."""

    target: Target | None = None
    redact = _NO_SECRETS
    """Masks the secrets of the tool's configuration."""
    arguments: Arguments | None = None
    """Set once they have been checked."""
    rules: Sequence[tuple[Rule, bool | None]] = ()
    """Those that match it, with True, and those that could not be evaluated, with None."""
    is_preview = False
    parent: "Call | None" = None
    """The call whose tool made this one."""
    journal: Journal | None = None
    """Its own if its tool may call others, or else that of the outermost call."""
    cannot_wait = ""
    """Why its parents could not be paused for its approval, if they could not."""
    resumed = False
    """It goes on from a pause, and so has been let through before."""
    approver = ""
    """The person who approved it, if one did."""
    previewed_json = ""
    recorder: "EventRecorder | None" = None
    """Set if it is being recorded."""
    in_flight: InFlightCall | None = None
    """Set once it has been sent to a worker."""
    task: asyncio.Task[Any] | None = None
    """Set while the pipeline runs it."""
    interruption: ToolResult | None = None
    out_of_memory = False
    """Whether its result was dropped, for want of room."""
    events: Outbox[tuple[ToolEvent, int]] | None = None
    """Set if somebody follows the events. Each comes with its cost."""
    enough_bytes: float = math.inf
    """A read that has gathered more ends there, since its door would show no more."""
    callback_tasks: Tasks | None = None
    """Answers what its tool asks."""
    span: CallSpan | None = None
    """Set if traces are exported."""
    _gathered = 0
    _seq = 0

    def __init__(
        self,
        caller: Caller,
        request: CallRequest,
        timeout: float,
        budget: Budget,
        callbacks: Responder,
    ):
        self.caller = caller
        self.request = request
        self.id = request.call_id or new_call_id()
        self.run_id = request.run_id or request.session_id[:64] or self.id
        self.timeout = timeout
        self.began = time.monotonic()
        self.row = Row(time.time(), "call", caller, request.tool[:300], "", self.run_id)
        self.row.session_id, self.row.call_id = request.session_id[:64], self.id
        self.chunks: list[str] | None = []
        """None if chunks are not gathered."""
        self._callbacks = callbacks
        self._lease = Lease(budget, caller.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.release()

    @property
    def time_left(self) -> float:
        return self.began + self.timeout - time.monotonic()

    @property
    def lineage(self) -> list["Call"]:
        """Itself, its parent, and so on outwards."""
        return [self, *self.parent.lineage] if self.parent else [self]

    def join_run(self, run_id: str) -> None:
        """A repeat that names no run or session belongs with the call that it repeats."""
        if self.run_id == self.id and run_id:
            self.run_id = self.row.run_id = run_id

    def set_target(self, target: Target) -> Target:
        """Note what the tool's name was resolved to."""
        self.target, self.row.subject, self.redact = target, target.path, target.entry.redact
        return target

    @property
    def problems(self) -> Sequence[Problem]:
        """What is wrong with its arguments, for a door that shows a form."""
        return self.arguments.problems if self.arguments else ()

    @property
    def arguments_json(self) -> str:
        """The text that is checked, approved, logged and run."""
        return (self.arguments and self.arguments.rewritten) or self.request.arguments_json

    @property
    def canonical(self) -> str:
        """The arguments in one form for all ways to write them. They must have been validated."""
        assert self.arguments is not None and self.arguments.canonical
        return self.arguments.canonical

    def masked(self) -> Masked:
        if self.arguments:
            return self.arguments.masked
        schema_json = self.target.tool.input_schema_json if self.target else None
        return mask_unchecked(self.request.arguments_json, schema_json, self.redact)

    def interrupt(self, reason: Refusal) -> None:
        """End the call now, wherever in the pipeline it waits."""
        self._end(reason.result)

    def _end(self, result: ToolResult) -> None:
        if self.interruption is None:
            self.interruption = result
            if self.task:
                self.task.cancel()

    def cancel(self) -> None:
        self.interrupt(Refusal(ErrorCode.CANCELLED, "The call was cancelled."))

    def time_out(self) -> None:
        message = f"The call took more than {self.timeout:.3g} s. Ask for less, or allow more time."
        self.interrupt(Refusal(ErrorCode.TIMEOUT, message, retryable=True))

    def hold(self, size: int) -> bool:
        """Count bytes against the gateway's budget, if they fit."""
        return self._lease.take(size)

    def release(self, size: int | None = None) -> None:
        self._lease.give_back(size)

    def on_result(self, result: ToolResult) -> None:
        """Count it as it arrives, since the call's own task may be waiting for its turn."""
        if (size := result_size(result)) > _SMALL_RESULT and not self.hold(size):
            result.data_json, result.content, result.error = "", [], None
            result.meta_json = ""
            self.out_of_memory = True

    def on_event(self, event: ToolEvent, cost: int) -> None:
        if self.interruption:
            return
        if self.recorder and not self.recorder.overflowed and event.kind != "elicit":
            self.recorder.add(event, cost, fits=self.hold(cost))
        if event.kind == "chunk" and self.chunks is not None:
            self._gather(self.chunks, event.data_json)
        if self.events is None:
            self.repay(cost)
        elif self.hold(cost):
            self._seq = event.seq = self._seq + 1
            self.events.put((event, cost), cost)
        else:
            self.interrupt(out_of_memory())

    def on_ask(self, flight: InFlightCall, ask: Ask) -> None:
        async def answer() -> None:
            flight.answer(await self._callbacks.answer(self, ask))

        self.callback_tasks = self.callback_tasks or Tasks()
        self.callback_tasks.start(answer())

    def on_span(self, span: Span, redact: Redactor) -> None:
        if self.span:
            self.span.adopt(span, redact)

    def repay(self, cost: int) -> None:
        """Let the tool send as much again as has just left the gateway."""
        if self.in_flight:
            self.in_flight.repay(cost)

    def _gather(self, chunks: list[str], text: str) -> None:
        size = utf8_size(text) + 1
        self._gathered += size
        if self._gathered - size > self.enough_bytes and self.target and self.target.tool.read_only:
            warning = "The stream was stopped early: it has more than is counted here."
            self._end(
                ToolResult(success=True, data_json=f"[{','.join(chunks)}]", warnings=[warning])
            )
        elif self._gathered >= MAX_PAYLOAD_BYTES:
            limit = describe_size(MAX_PAYLOAD_BYTES)
            message = f"The chunks add up to more than {limit}. Stream the call, or ask for less."
            self.interrupt(Refusal(ErrorCode.TOO_LARGE, message))
        elif self.hold(size):
            chunks.append(text)
        else:
            self.interrupt(out_of_memory())


MAX_BYTES = MAX_PAYLOAD_BYTES


class EventRecorder:
    def __init__(self) -> None:
        self.events: list[ToolEvent] = []
        self.overflowed = False
        self._size = 0

    def add(self, event: ToolEvent, cost: int, *, fits: bool) -> None:
        self._size += cost
        if self._size > MAX_BYTES or not fits:
            self.overflowed = True
            self.events.clear()
        elif not self.overflowed:
            self.events.append(event)
