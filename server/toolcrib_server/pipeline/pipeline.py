"""The steps of a call. Every door authenticates, and then comes through here."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from toolcrib import ErrorCode, ToolcribError, ToolDefinition, ToolEvent, ToolResult
from toolcrib._protocol.outbox import Outbox
from toolcrib_server.approvals.gate import Gate
from toolcrib_server.approvals.rules import deciding_rules
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.audit.masking import mask_detail
from toolcrib_server.audit.summary import summarise_result
from toolcrib_server.call.call import Call, CallRequest, EventRecorder, Responder
from toolcrib_server.catalog.entry import Target
from toolcrib_server.catalog.view import Views
from toolcrib_server.identity.caller import Caller
from toolcrib_server.journal.journals import Journals
from toolcrib_server.pipeline.dispatch import cut_short, dispatch
from toolcrib_server.pipeline.validation import validate
from toolcrib_server.policy.inner_calls import check_parents
from toolcrib_server.policy.roles import RateLimits, check_role
from toolcrib_server.pool.pool import Pool
from toolcrib_server.refusal import Refusal
from toolcrib_server.replay.replay import Replays
from toolcrib_server.settings.model import Settings
from toolcrib_server.sharing.shares import Shares
from toolcrib_server.telemetry.call_log import log_call
from toolcrib_server.telemetry.counts import CallCounts

if TYPE_CHECKING:
    from toolcrib_server.telemetry.spans import Tracer


class Pipeline:
    def __init__(
        self,
        views: Views,
        pool: Pool,
        callbacks: Responder,
        audit: AuditLog,
        gate: Gate,
        replays: Replays,
        journals: Journals,
        shares: Shares,
        settings: Settings,
    ) -> None:
        self.rates = RateLimits()
        self.counts = CallCounts()
        self.tracer: Tracer | None = None
        self._views = views
        self._pool = pool
        self._callbacks = callbacks
        self._audit = audit
        self._gate = gate
        self._replays = replays
        self._journals = journals
        self._limits = settings.limits
        self._deadlines = Deadlines()
        self._shares = shares
        self._logged = settings.log_calls
        if self._logged == "auto":
            self._logged = "failed" if settings.log_format == "json" else "none"

    @property
    def buffered_bytes(self) -> int:
        return self._shares.memory.used

    async def _steps(self, call: Call) -> ToolResult:
        self._audit.check_room()
        self.rates.spend(call.caller)
        view = await self._views.of(call.caller, call.request.session_id)
        with view:
            if view.recording and not (view.replaying or call.request.run_id):
                call.run_id = call.row.run_id = view.recording.id
            target = call.set_target(view.resolve(call.request.tool))
            if view.replaying and (live := view.live.entries.get(target.entry.configuration.name)):
                call.redact = live.redact  # A recording has no settings, and so knows no secrets.
            _check_access(call, target)
            canonical = bool(view.recording or view.replaying or target.entry.offer.calls)
            await validate(call, target, self._shares.processes, canonical=canonical)
            if view.replaying:
                if recorded := await self._replays.serve(call, target, view):
                    return recorded
                target = call.set_target(self._replays.live_target(target, view))
                _check_access(call, target)
                await validate(call, target, self._shares.processes, canonical=True)
            elif view.recording and not call.parent:  # A replay serves the outermost call whole.
                call.recorder = EventRecorder()
            if call.journal:
                await call.journal.admit(call, target)
            elif target.entry.offer.calls and (
                answer := await self._journals.open(call, target, view)
            ):
                return answer
            await self._gate.admit(call, target, view)
            return await dispatch(self._pool, call, target)

    async def end_disallowed(self) -> int:
        """After roles or configurations have changed. Returns how many calls were ended."""
        ended = 0
        for call in self._deadlines.calls:
            try:
                await self._check_again(call)
            except Refusal as refusal:
                ended += call.task is not None
                call.interrupt(Refusal(ErrorCode.DENIED, f"The settings have changed. {refusal}"))
            except ToolcribError:
                continue  # Its session is over, or the store is down: neither is the file's doing.
        return ended

    async def _check_again(self, call: Call) -> None:
        view = await self._views.of(call.caller, call.request.session_id)
        if call.target is None or view.replaying:
            return
        if (entry := view.entries.get(call.target.entry.configuration.name)) is None:
            raise Refusal(ErrorCode.DENIED, f"{call.target.path} is gone.")
        check_role(call.caller, target := Target(entry, call.target.tool))
        if entry.rules_for(target.tool):
            with self.new_call(call.caller, call.request) as again:
                try:
                    await validate(again, target, self._shares.processes, canonical=False)
                except Refusal:
                    return
                limited, last = deciding_rules(again)
                if last and last.then == "deny" and not limited:
                    raise last.denial(target)

    def new_call(
        self,
        caller: Caller,
        request: CallRequest,
        *,
        deadline: float | None = None,
        gather_chunks: bool = True,
    ) -> Call:
        """`deadline` is the seconds that the door's own protocol leaves, if it says."""
        request.check()
        default = self._limits.call_seconds if gather_chunks else self._limits.stream_seconds
        timeout = request.timeout or default
        call = Call(
            caller, request, min(timeout, deadline or timeout), self._shares.memory, self._callbacks
        )
        if not gather_chunks:
            call.chunks = None
        return call

    async def run(self, call: Call) -> ToolResult:
        """Raises `ToolcribError` only for what no model could act on, such as a dead session."""
        if self.tracer:
            call.span = self.tracer.start(call)
        self.counts.running += 1
        try:
            result = await self._until_interrupted(call)
            if call.journal and not call.parent:
                await self._journals.close(call, result)
        except BaseException as error:
            if call.journal and not call.parent:
                self._journals.abandon(call)
            self._account_for(call, cut_short(call, _as_result(error)))
            raise
        self._account_for(call, result)
        # A replay asks nobody, so of an approval it needs only what the call came to.
        if call.recorder and result.error_code != ErrorCode.APPROVAL_REQUIRED:
            await self._replays.keep(call, result)
        return result

    async def _until_interrupted(self, call: Call) -> ToolResult:
        task = call.task = asyncio.current_task()
        assert task is not None
        self._deadlines.watch(call)
        try:
            result = call.interruption or await self._shares.loop.run(
                call.caller.name, self._steps, call
            )
            # Playing a recording's events can interrupt a call that never waits again.
            if result.replayed and call.interruption:
                await asyncio.sleep(0)
            return result
        except Refusal as refusal:
            return refusal.result
        except asyncio.CancelledError:
            if call.interruption is None or task.uncancel():
                raise
            return cut_short(call, call.interruption)
        finally:
            call.task = None
            self._deadlines.forget(call)
            if call.callback_tasks:
                await call.callback_tasks.close()

    def _account_for(self, call: Call, result: ToolResult) -> None:
        row = call.row
        result.tool_name, result.call_id = row.subject, call.id
        seconds = time.monotonic() - call.began
        result.duration_ms = row.duration_ms = round(seconds * 1000, 3)
        row.replayed = result.replayed
        if row.approver and not result.approval_id:
            result.approval_id = row.approval_id or None
        row.arguments, secrets = call.masked()
        if not result.success:
            row.outcome = result.error_code or ""
            row.detail = mask_detail(result.error or "", secrets)
            row.outcome_unknown = result.outcome_unknown
        elif call.in_flight and call.target and _writes_itself(call.target.tool):
            row.result = mask_detail(summarise_result(result.data_json, call.redact), secrets)
        self._audit.add(row)
        call.in_flight = call.journal = None  # Cycles would keep results in memory.
        self.counts.running -= 1
        self.counts.add(call.target, result, seconds)
        if call.span:
            call.span.end(call, result)
        if self._logged == "all" or (self._logged == "failed" and not result.success):
            log_call(call, result)

    async def follow(
        self, call: Call, send: Callable[[list[ToolEvent]], Awaitable[None]]
    ) -> ToolResult:
        """Run a call and pass its events on. The tool runs no faster than `send` returns."""
        events = call.events = Outbox()
        running = asyncio.create_task(self.run(call))
        running.add_done_callback(lambda _: events.close())
        try:
            async for batch in events.batches():
                await send([event for event, _ in batch])
                cost = sum(cost for _, cost in batch)
                call.release(cost)
                call.repay(cost)
        except BaseException:
            call.cancel()
            await asyncio.gather(running, return_exceptions=True)
            raise
        return await running


def _check_access(call: Call, target: Target) -> None:
    check_role(call.caller, target)
    if call.parent:
        check_parents(call.parent, target)


def _as_result(error: BaseException) -> ToolResult:
    """How a call that got no result goes into the audit log."""
    if isinstance(error, ToolcribError):
        return ToolResult(success=False, error_code=error.reason, error=str(error))
    if isinstance(error, asyncio.CancelledError):
        return ToolResult(
            success=False, error_code=ErrorCode.CANCELLED, error="The caller went away."
        )
    return ToolResult(success=False, error_code=ToolcribError.reason, error="The gateway failed.")


_TICK_SECONDS = 1.0


class Deadlines:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._young: set[Call] = set()
        """Calls that get a timer at the next tick."""
        self._timers: dict[Call, asyncio.TimerHandle] = {}
        self._ticking = False

    def watch(self, call: Call) -> None:
        if call.timeout <= _TICK_SECONDS:
            return self._arm(call)
        self._young.add(call)
        if not self._ticking:
            self._ticking = True
            self._loop.call_later(_TICK_SECONDS, self._tick)
        return None

    @property
    def calls(self) -> list[Call]:
        return [*self._young, *self._timers]

    def forget(self, call: Call) -> None:
        self._young.discard(call)
        if timer := self._timers.pop(call, None):
            timer.cancel()

    def _tick(self) -> None:
        self._ticking = False
        while self._young:
            self._arm(self._young.pop())

    def _arm(self, call: Call) -> None:
        self._timers[call] = self._loop.call_later(max(call.time_left, 0), call.time_out)


def _writes_itself(tool: ToolDefinition) -> bool:
    """A composite tool's writes have rows of their own, and its result may be what it read."""
    return not (tool.read_only or tool.composite)
