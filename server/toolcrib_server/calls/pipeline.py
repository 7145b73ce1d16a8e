"""The steps of a call. Every door authenticates, and then comes through here."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from toolcrib import ToolEvent, ToolResult
from toolcrib._limits import MIB
from toolcrib._outbox import Outbox
from toolcrib_server.access.caller import Caller
from toolcrib_server.calls.arguments import validate
from toolcrib_server.calls.asks import Asks
from toolcrib_server.calls.budget import Budget
from toolcrib_server.calls.call import Call, CallRequest
from toolcrib_server.calls.dispatch import cut_short, dispatch
from toolcrib_server.catalog.views import Views
from toolcrib_server.pool.pool import Pool
from toolcrib_server.refusal import Refusal
from toolcrib_server.settings.model import Limits


class Pipeline:
    def __init__(self, views: Views, pool: Pool, asks: Asks, limits: Limits) -> None:
        self._views = views
        self._pool = pool
        self._asks = asks
        self._limits = limits
        self._budget = Budget(limits.buffer_mib * MIB)

    async def _steps(self, call: Call) -> ToolResult:
        view = await self._views.of(call.caller, call.request.session_id)
        with view:
            target = call.target = view.resolve(call.request.tool)
            await validate(call, target)
            return await dispatch(self._pool, call, target)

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
        call = Call(caller, request, min(timeout, deadline or timeout), self._budget, self._asks)
        if not gather_chunks:
            call.chunks = None
        return call

    async def run(self, call: Call) -> ToolResult:
        """Raises `ToolcribError` only for what no model could act on, such as a dead session."""
        task = call.task = asyncio.current_task()
        assert task is not None
        timer = task.get_loop().call_later(call.timeout, call.time_out)
        try:
            result = call.interruption or await self._steps(call)
        except Refusal as refusal:
            result = refusal.result
        except asyncio.CancelledError:
            if call.interruption is None or task.uncancel():
                raise
            result = cut_short(call, call.interruption)
        finally:
            call.task = None
            timer.cancel()
            if call.asking:
                await call.asking.close()
        result.tool_name = call.target.path if call.target else call.request.tool[:300]
        result.call_id = call.id
        result.duration_ms = round((time.monotonic() - call.began) * 1000, 3)
        return result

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
