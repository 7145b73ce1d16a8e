"""A worker: one stream to the gateway, one configured toolkit."""

import asyncio
import contextlib
import logging
import os
import socket
import sys
import threading
import time
from functools import partial
from typing import Any

import grpc
import uvloop

from toolcrib import ErrorCode, Problem, ToolResult
from toolcrib._process.loop_share import LoopShare
from toolcrib._protocol.channel import channel_options
from toolcrib._protocol.limits import MAX_BATCH_BYTES
from toolcrib._protocol.outbox import Outbox
from toolcrib._protocol.trace_context import API_MODULE
from toolcrib._protocol.wire import encode_problem, encode_tool
from toolcrib._protocol.worker import bearer, hello
from toolcrib.v1 import worker_pb2, worker_pb2_grpc
from toolcrib.v1.worker_pb2 import WorkerFrame
from toolcrib_worker._runtime.call import RunningCall
from toolcrib_worker._runtime.network import WorkerNetwork
from toolcrib_worker._runtime.orders import OUT_OF_MEMORY, Order
from toolcrib_worker._sandbox.hints import grant_hint
from toolcrib_worker._sandbox.reach import REFUSED
from toolcrib_worker._sdk.errors import ConfigError, InvalidSettingsError, ToolError
from toolcrib_worker._sdk.instance import Instance
from toolcrib_worker._sdk.invoke import describe_exception, sendable
from toolcrib_worker._sdk.link import CallFacts
from toolcrib_worker._sdk.toolkit import Toolkit
from toolcrib_worker._settings.memory import settle_heap

log = logging.getLogger(__name__)

_CANCELLED = ToolResult(success=False, error_code=ErrorCode.CANCELLED, error="It was cancelled.")


def run(toolkit: Toolkit, order: Order, to_host: socket.socket) -> None:
    """Serve until the gateway ends the stream."""
    settle_heap()
    # Not `uvloop.run`, which would wait for the threads of tools that ignore cancellation.
    loop = uvloop.new_event_loop()
    loop.run_until_complete(_serve(toolkit, order, to_host))


async def _serve(toolkit: Toolkit, order: Order, to_host: socket.socket) -> None:
    worker = _Worker(toolkit, WorkerNetwork(order, to_host), sandboxed=order.fully_confined)
    options = channel_options(order.gateway)
    async with grpc.aio.insecure_channel(order.gateway, options=options) as channel:
        stub: worker_pb2_grpc.WorkerServiceAsyncStub = worker_pb2_grpc.WorkerServiceStub(channel)  # type: ignore[assignment]
        await worker.serve(stub.Work(metadata=bearer(order.token)))


class _Worker:
    def __init__(self, toolkit: Toolkit, network: WorkerNetwork, *, sandboxed: bool) -> None:
        self._network = network
        self._sandboxed = sandboxed
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._instance = Instance(toolkit, on_tools_changed=self._tools_changed)
        self._calls: dict[int, RunningCall] = {}
        self._share = LoopShare()
        self._outbox: Outbox[WorkerFrame] = Outbox(lambda: len(self._calls) > 1)
        self._call_credit = 0
        self._last_ended = [("", 0.0), ("", 0.0)]
        """The last two users whose calls ended, and when."""
        self._lifespan: asyncio.Task[None] | None = None
        self._configured = False
        self._stopping = asyncio.Event()

    async def serve(
        self, stream: "grpc.aio.StreamStreamCall[worker_pb2.WorkRequest, worker_pb2.WorkResponse]"
    ) -> None:
        self._outbox.put(WorkerFrame(hello=hello(f"pid {os.getpid()}")))
        writer = asyncio.create_task(self._write(stream))
        try:
            async for message in stream:
                for frame in message.frames:
                    self._handle(frame)
        except grpc.aio.AioRpcError as error:
            log.warning("The stream to the gateway ended: %s", error.details())
        finally:
            self._outbox.close()
            await self._shut_down(writer)

    async def _write(
        self, stream: "grpc.aio.StreamStreamCall[worker_pb2.WorkRequest, worker_pb2.WorkResponse]"
    ) -> None:
        with contextlib.suppress(grpc.RpcError, asyncio.InvalidStateError):  # The reader sees it.
            async for frames in self._outbox.batches():
                await stream.write(worker_pb2.WorkRequest(frames=frames))

    def _handle(self, frame: worker_pb2.GatewayFrame) -> None:
        match frame.WhichOneof("frame"):
            case "start":
                self._start(frame.call, frame.start)
            case "credit" if frame.call in self._calls:
                self._calls[frame.call].add_credit(frame.credit)
            case "cancel" if frame.call in self._calls:
                self._calls[frame.call].cancel()
            case "answer" if frame.call in self._calls:
                self._calls[frame.call].answer(frame.answer)
            case "ping":
                self._outbox.put(WorkerFrame(pong=worker_pb2.Pong()), user="")
            case "configure" if self._lifespan is None:
                self._call_credit = frame.configure.call_credit
                self._lifespan = asyncio.create_task(self._live(frame.configure))

    async def _live(self, configure: worker_pb2.Configure) -> None:
        """Set up and tear down in one task, as task groups and cancel scopes require."""
        reply = worker_pb2.Configured()
        if configure.trusted:
            self._network.allow_proxy()
        try:
            await self._instance.open(
                configure.config_json,
                trusted=configure.trusted,
                network=self._network,
                sandboxed=self._sandboxed,
            )
        except Exception as error:
            reply.invalid = isinstance(error, InvalidSettingsError)
            reply.problems.extend(encode_problem(problem) for problem in _setup_problems(error))
        if reply.problems:
            first = reply.problems[0]
            first.message = _with_refusals(first.message, self._network.refusals(0))
        else:
            reply.warnings.extend(self._network.refusals(0))
        if not reply.invalid:
            self._send_tools()
        reply.warnings.extend(sendable(warning) for warning in self._instance.warnings)
        self._outbox.put(WorkerFrame(configured=reply))
        self._configured = True
        try:
            await self._stopping.wait()
        finally:
            await self._instance.close()

    def _tools_changed(self) -> None:
        if self._configured and threading.get_ident() == self._loop_thread:
            self._send_tools()  # Ahead of the result of the call that changed them.
        elif self._configured:
            self._loop.call_soon_threadsafe(self._send_tools)

    def _send_tools(self) -> None:
        part, size = worker_pb2.ToolList(more=True), 0
        for tool in self._instance.tools:
            if size > MAX_BATCH_BYTES:
                self._outbox.put(WorkerFrame(tools=part), size)
                part, size = worker_pb2.ToolList(more=True), 0
            part.tools.append(encode_tool(tool))
            size += part.tools[-1].ByteSize()
        part.more, part.completed_by = False, self._instance.completed_by
        self._outbox.put(WorkerFrame(tools=part), size)

    def _start(self, number: int, start: worker_pb2.Call) -> None:
        facts = CallFacts(
            time.monotonic() + start.timeout_ms / 1000,
            start.call_id,
            start.user_id,
            start.role,
            start.session_id,
            start.run_id,
            start.thread_id,
            start.resource_id,
            start.preview,
            start.approver,
            start.previewed_json,
        )
        call = self._calls[number] = RunningCall(
            number, facts, self._outbox, credit=self._call_credit, wants_events=start.wants_events
        )
        call.task = self._loop.create_task(self._serve_call(number, call, start))

    async def _serve_call(self, number: int, call: RunningCall, start: worker_pb2.Call) -> None:
        facts, began = call.facts, time.monotonic()
        call.started = True
        traced = start.traceparent and API_MODULE in sys.modules
        run = partial(self._traced, call, start) if traced else self._instance.call
        try:
            if facts.cancelled:
                raise asyncio.CancelledError
            result = await self._share.run(
                facts.user_id, run, start.tool, start.arguments_json, facts, call
            )
            if self._network.refusals(began):
                self._explain_refusals(start, result, began)
            await call.finish(result)
        except asyncio.CancelledError:
            call.send_result(_CANCELLED)
        except MemoryError:
            os._exit(OUT_OF_MEMORY)  # Nothing in the process can be trusted to be whole.
        except Exception as error:
            log.exception("Call %s could not be answered", facts.call_id)
            message = sendable(f"The result could not be sent: {describe_exception(error)}")
            code = ErrorCode.INVALID_OUTPUT
            call.send_result(
                ToolResult(success=False, error_code=code, error=message, outcome_unknown=True)
            )
        finally:
            del self._calls[number]
            before, last = self._last_ended
            ended = facts.user_id, time.monotonic()
            self._last_ended = [before if last[0] == facts.user_id else last, ended]

    def _explain_refusals(self, start: worker_pb2.Call, result: ToolResult, began: float) -> None:
        # Beside another user's call a refusal may be theirs, and so not for this one to see.
        others = any(call.facts.user_id != start.user_id for call in self._calls.values())
        shared = others or self._ended_for_another(start.user_id) > began
        own_text = f"{start.arguments_json} {result.error}" if shared else None
        refusals = self._network.refusals(began, named_in=own_text)
        if result.success:
            result.warnings += refusals
        else:
            result.error = _with_refusals(result.error or "", refusals)

    def _ended_for_another(self, user: str) -> float:
        return max((at for other, at in self._last_ended if other != user), default=0)

    async def _traced(self, call: RunningCall, start: worker_pb2.Call, *given: Any) -> ToolResult:
        from toolcrib_worker._runtime.spans import within

        with within(start.traceparent, start.tracestate, call.send_span):
            return await self._instance.call(*given)

    async def _shut_down(self, writer: asyncio.Task[None]) -> None:
        """The host kills the process if this takes longer than the grace period."""
        calls = [call.task for call in self._calls.values() if call.task]
        for call in self._calls.values():
            call.cancel()
        writer.cancel()
        await asyncio.wait([writer, *calls])
        if self._lifespan is not None:
            self._stopping.set()
            if not self._configured:
                self._lifespan.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await self._lifespan


def _with_refusals(error: str, refusals: list[str]) -> str:
    if REFUSED in error:  # The SDK has said so already.
        return error
    return " ".join([error, *(f"({refusal})" for refusal in refusals)])


def _setup_problems(error: Exception) -> list[Problem]:
    if isinstance(error, ConfigError):
        hint = grant_hint(error)
        return [Problem(sendable(p.field), sendable(p.message + hint)) for p in error.problems]
    if isinstance(error, ToolError):
        return [Problem("", sendable(str(error)))]
    log.error("Set-up failed", exc_info=error)
    return [Problem("", sendable(describe_exception(error)))]
