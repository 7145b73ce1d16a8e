"""The gateway's end of one worker: its life, its stream and its calls."""

import asyncio
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable
from enum import StrEnum
from typing import Any, Protocol

from toolcrib import ErrorCode, Problem
from toolcrib._formats.schema import summarise
from toolcrib._protocol.limits import utf8_size
from toolcrib._protocol.outbox import Outbox
from toolcrib._protocol.wire import decode_result
from toolcrib._protocol.worker import hello
from toolcrib.v1 import types_pb2, worker_pb2
from toolcrib.v1.worker_pb2 import GatewayFrame
from toolcrib_server.identity.redaction import Redactor
from toolcrib_server.pool.failures import ProtocolError, WorkerFailure
from toolcrib_server.pool.host import Host
from toolcrib_server.pool.in_flight import CALL_CREDIT, InFlightCall, Recipient
from toolcrib_server.pool.offers import Offer, ToolListParts, ToolSet
from toolcrib_server.pool.output import Output
from toolcrib_server.pool.spec import WorkerSpec, grants_in
from toolcrib_server.settings.model import Limits

log = logging.getLogger(__name__)

_LAST_FRAMES_SECONDS = 1.0
"""How long the end of a stream and the report of an exit wait for each other."""

_RACE_SECONDS = 0.25
"""A call sent this shortly before a kill was noticed was probably sent to a dead process."""

_REPORT_SECONDS = 5.0
"""How long a host may take to report an exit that is due."""

_MAX_NOTES = 50
_MAX_NOTE_CHARS = 4000


Order = dict[str, Any]
"""The fields of a `Call` message."""


class State(StrEnum):
    STARTING = "starting"
    READY = "ready"
    DRAINING = "draining"
    BLOCKED = "blocked"
    """Draining, and its event loop does not answer."""
    STOPPING = "stopping"
    LOST = "lost"
    """It is ending, and was not told to."""
    GONE = "gone"

    @property
    def public(self) -> "State":
        """As listings and metrics name it."""
        return {State.BLOCKED: State.DRAINING, State.LOST: State.STOPPING}.get(self, self)


_ENDING = (State.STOPPING, State.LOST, State.GONE)


class Supervisor(Protocol):
    restarts: int
    configuration: str

    def worker_changed(self, worker: "Worker") -> None:
        """Its state or its number of calls has changed."""

    def tools_changed(self, tools: ToolSet) -> None: ...


class Worker:
    def __init__(
        self,
        spec: WorkerSpec,
        host: Host,
        limits: Limits,
        supervisor: Supervisor,
        on_refusal: Callable[["Worker", str], None],
    ) -> None:
        """`on_refusal` is told of each address that the sandbox kept it from."""
        self._on_refusal = on_refusal
        self.id = "w_" + secrets.token_hex(5)
        self.token = secrets.token_urlsafe(32)
        self.spec = spec
        self.host = host
        self.supervisor = supervisor
        self.offer: Offer = host.offers[spec.toolkit]
        self.restarts = supervisor.restarts
        self.state = State.STARTING
        self.pid = 0
        self.sandbox = ""
        self.tools = self.offer.tools
        self.warnings: list[str] = []
        self.calls = 0
        self.answered = 0
        self.promised = 0
        """Callers who were woken for this worker and have not sent their calls yet."""
        self.last_used = time.monotonic()
        self.in_flight: dict[int, InFlightCall] = {}
        self.crash: WorkerFailure | None = None
        """Set if it ended without being told to."""
        self.start_failure = ""
        """Why it was stopped before it was ready, if it was."""
        self.replaced = ""
        """Why another takes its place though it has not crashed: "stuck" or "admin"."""
        self.outbox: Outbox[GatewayFrame] = Outbox(lambda: len(self.in_flight) > 1)
        self.redact = Redactor.for_settings(self.offer.shape, spec.settings_json)
        self.output = Output(f"Worker {self.id} {spec!r}", self.redact, self.id)
        self._loop = asyncio.get_running_loop()
        self.gone: asyncio.Future[None] = self._loop.create_future()
        self._configured: asyncio.Future[worker_pb2.Configured] = self._loop.create_future()
        self._limits = limits
        self._listing = ToolListParts()
        self._connected = False
        self._fault = ""
        self._exit: tuple[str, bool] | None = None
        self._left_at = 0.0
        """When it began to end."""
        self._pings: deque[asyncio.TimerHandle] = deque()
        self._last_wait: asyncio.TimerHandle | None = None

    @property
    def load(self) -> int:
        return len(self.in_flight) + self.promised

    @property
    def lent(self) -> int:
        """How many of its calls wait for inner calls."""
        return sum(bool(flight.inner_calls) for flight in self.in_flight.values())

    @property
    def responsive(self) -> bool:
        return not self._pings

    # What the pool asks of it.

    async def start(self, home: str) -> None:
        """Return once it is ready for calls. Raises `WorkerFailure`."""
        order = worker_pb2.StartWorker(
            worker_id=self.id,
            plugin=self.spec.plugin,
            toolkit=self.spec.toolkit,
            token=self.token,
            home=home,
        )
        if self.spec.trusted:
            order.grants.extend(grants_in(self.offer, self.spec.settings_json))
        else:
            order.reach.CopyFrom(self.spec.reach)
        self.host.start(order, self)
        seconds = self._limits.worker_start_seconds
        waits: list[asyncio.Future[Any]] = [self._configured, self.gone]
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if self._configured.done() and (reply := self._configured.result()).problems:
            refusal = self._refusal_of_settings(reply)
            self.start_failure = f"It could not be set up. {refusal.message}"
            self.stop()
            raise refusal
        if self._configured.done() and self.state is State.STARTING:
            self.state, self.last_used = State.READY, time.monotonic()
            return
        if self.state is State.STARTING:
            self.start_failure = f"It was not ready after {seconds:g} s."
            self.kill(f"was not ready after {seconds:g} s")
        await asyncio.wait([self.gone], timeout=self._limits.cancel_grace_seconds + 1)
        failure = self._failure(ErrorCode.WORKER_UNAVAILABLE, starting=True)
        failure.external = bool(self._exit and self._exit[1]) and not self._fault
        raise failure

    def send(self, order: Order, recipient: Recipient, *, movable: bool) -> InFlightCall:
        self.calls += 1
        flight = InFlightCall(self.calls, self.outbox, recipient, movable=movable)
        self.in_flight[flight.number] = flight
        frame = GatewayFrame(call=flight.number, start=order)  # type: ignore[arg-type]
        self.outbox.put(frame, utf8_size(order["arguments_json"]), order["user_id"])
        return flight

    def abandon(self, flight: InFlightCall) -> None:
        """Cancel a call that nobody waits for any more, and see to it that it ends."""
        flight.result.cancel()
        if flight.number not in self.in_flight or flight.grace:
            return
        self.outbox.put(GatewayFrame(call=flight.number, cancel=worker_pb2.Cancel()))
        self._ping()  # If the tool blocks the event loop, what is sent now would be stuck too.
        grace = self._limits.cancel_grace_seconds
        flight.grace = self._loop.call_later(grace, self._overstayed, flight)
        self._stop_if_drained()

    def drain(self) -> None:
        """Take no new calls, and stop once those that somebody waits for have ended."""
        if self.state in (State.STARTING, State.READY):
            self._become(State.DRAINING)
            self._stop_if_drained()

    def stop(self, grace: float | None = None) -> None:
        if self.state is not State.GONE:
            grace = self._limits.cancel_grace_seconds if grace is None else grace
            self._end_stream(grace, State.STOPPING)

    def kill(self, cause: str) -> None:
        """End it now. `cause` completes the sentence "The worker ..." for its callers."""
        self._fault = self._fault or cause
        self.stop(grace=0)

    # What its host reports.

    def started(self, pid: int, sandbox: str) -> None:
        self.pid, self.sandbox = pid, sandbox[:200]

    def wrote(self, text: str) -> None:
        self.output.add(text)

    def was_refused(self, address: str) -> None:
        self._on_refusal(self, self._note(address))

    def exited(self, cause: str, *, from_outside: bool) -> None:
        self._exit = cause, from_outside
        self.output.flush()
        if not self._connected:
            self._finish()
            return
        # Results that it sent before it died may still be on their way.
        self._begin_to_end(State.LOST)
        self._finish_within(_LAST_FRAMES_SECONDS)

    # What happens on its stream.

    def connected(self) -> None:
        self._connected = True
        configure = worker_pb2.Configure(
            config_json=self.spec.settings_json,
            trusted=self.spec.trusted,
            call_credit=CALL_CREDIT,
            reach=self.spec.reach,
        )
        self.outbox.put(GatewayFrame(hello=hello("gateway")))
        self.outbox.put(GatewayFrame(configure=configure), len(self.spec.settings_json))

    def disconnected(self, fault: str = "") -> None:
        self._connected = False
        self._fault = self._fault or fault
        if self._exit:
            self._finish()
        elif self.state not in _ENDING:
            self._end_stream(0 if fault else _LAST_FRAMES_SECONDS, State.LOST)

    def receive(self, frame: worker_pb2.WorkerFrame) -> None:
        """Raises `ProtocolError`."""
        match frame.WhichOneof("frame"):
            case "result":
                self._end_call(self._flight(frame.call), frame.result)
            case "event":
                self._flight(frame.call).take_event(frame.event, self.redact)
            case "ask":
                self._flight(frame.call).take_ask(frame.ask)
                self.supervisor.worker_changed(self)
            case "span":
                self._flight(frame.call).recipient.on_span(frame.span, self.redact)
            case "pong" if self._pings:
                self._pings.popleft().cancel()
                if self.state is State.BLOCKED:
                    self.state = State.DRAINING
                self.supervisor.worker_changed(self)
            case "tools":
                self._list_tools(frame.tools)
            case "configured" if not self._configured.done():
                self.warnings = [self._note(w) for w in frame.configured.warnings[:_MAX_NOTES]]
                self._configured.set_result(frame.configured)

    def _flight(self, number: int) -> InFlightCall:
        if (flight := self.in_flight.get(number)) is None:
            raise ProtocolError(f"it answered call {number}, which it is not running")
        return flight

    def _end_call(self, flight: InFlightCall, result: types_pb2.ToolResult) -> None:
        del self.in_flight[flight.number]
        self.answered += 1
        self.last_used = time.monotonic()
        if flight.grace:
            flight.grace.cancel()
        if not flight.result.done():
            flight.recipient.on_result(decoded := decode_result(result))
            flight.result.set_result(decoded)
        if self.state is not State.READY:
            self._stop_if_drained()
        self.supervisor.worker_changed(self)

    def _list_tools(self, part: worker_pb2.ToolList) -> None:
        if (tools := self._listing.add(part)) is not None:
            self.tools = tools
            if self.state is State.READY:
                self.supervisor.tools_changed(tools)

    # How it ends.

    def _ping(self) -> None:
        self.outbox.put(GatewayFrame(ping=worker_pb2.Ping()), user="")
        self._pings.append(self._loop.call_later(self._limits.cancel_grace_seconds, self._silent))

    def _overstayed(self, flight: InFlightCall) -> None:
        flight.overstayed = True
        if self.responsive:
            self._ping()  # The tool may have blocked the loop only after the last answer.
        self._replace("a tool ignores cancellation")

    def _silent(self) -> None:
        stuck = "The worker was blocked by another call."
        for flight in self.in_flight.values():
            if flight.movable and not flight.result.done():
                failure = WorkerFailure(ErrorCode.WORKER_UNAVAILABLE, stuck, external=True)
                flight.result.set_exception(failure)
        self._replace("its event loop is blocked", State.BLOCKED)

    def _replace(self, why: str, state: State = State.DRAINING) -> None:
        if self.state is State.READY:
            log.warning("Worker %s %r is replaced: %s", self.id, self.spec, why)
            self.supervisor.restarts += 1
            self.replaced = "stuck"
        if self.state not in (*_ENDING, State.BLOCKED):
            self._become(state)
        self._stop_if_drained()

    def _stop_if_drained(self) -> None:
        flights = self.in_flight.values()
        if self.state in (State.DRAINING, State.BLOCKED) and all(
            flight.result.done() for flight in flights
        ):
            # One that hangs would not tear down, and would hold its place for another period.
            overstayed = flights and all(flight.overstayed for flight in flights)
            self.stop(0 if self.state is State.BLOCKED or overstayed else None)

    def _end_stream(self, grace: float, state: State) -> None:
        self.outbox.close()
        self.host.stop(self.id, grace)
        self._finish_within(grace + _REPORT_SECONDS)
        self._begin_to_end(state)

    def _begin_to_end(self, state: State) -> None:
        """The first reason stands."""
        if self.state not in _ENDING:
            self._left_at = time.monotonic()
            self._become(state)

    def _finish_within(self, seconds: float) -> None:
        if self._last_wait and self._last_wait.when() <= self._loop.time() + seconds:
            return
        if self._last_wait:
            self._last_wait.cancel()
        self._last_wait = self._loop.call_later(seconds, self._finish)

    def _become(self, state: State) -> None:
        if self.state not in (state, State.GONE):
            self.state = state
            self.supervisor.worker_changed(self)

    def _finish(self) -> None:
        if self.state is State.GONE:
            return
        self.host.processes.pop(self.id, None)
        failure = self._failure(ErrorCode.WORKER_CRASHED)
        if self.state is not State.STOPPING:
            self.crash = failure
            calls = [flight.recipient.id for flight in self.in_flight.values()]
            extra = {"fields": {"worker_id": self.id, "call_ids": calls}}
            log.warning("Worker %s %r: %s", self.id, self.spec, failure.message, extra=extra)
        from_outside = bool(self._exit and self._exit[1])
        noticed = self._left_at or time.monotonic()
        for flight in self.in_flight.values():
            if not flight.result.done():
                lost = failure.again()
                lost.external = from_outside and noticed - flight.sent_at < _RACE_SECONDS
                flight.result.set_exception(lost)
        for timer in (self._last_wait, *self._pings, *(f.grace for f in self.in_flight.values())):
            if timer:
                timer.cancel()
        self.in_flight.clear()
        self.outbox.close()
        self.gone.set_result(None)
        self._become(State.GONE)

    def _failure(self, code: ErrorCode, *, starting: bool = False) -> WorkerFailure:
        cause = self._fault or (self._exit[0] if self._exit else "stopped answering")
        # A fault, and the cause of a process that never existed, already say when it happened.
        opening = "While starting, the" if starting and self.pid and not self._fault else "The"
        return WorkerFailure(
            code,
            self._note(f'{opening} worker for "{self.spec.toolkit}" {cause}.'),
            tail=self.output.tail(),
            mixed=not self.spec.owner_id and self.calls > 0,
        )

    def _refusal_of_settings(self, reply: worker_pb2.Configured) -> WorkerFailure:
        problems = [
            Problem(problem.field[:200], self._note(problem.message))
            for problem in reply.problems[:_MAX_NOTES]
        ]
        code = ErrorCode.NOT_CONFIGURED if reply.invalid else ErrorCode.WORKER_UNAVAILABLE
        return WorkerFailure(code, summarise(problems), problems=problems)

    def _note(self, text: str) -> str:
        return self.redact(text)[:_MAX_NOTE_CHARS]
