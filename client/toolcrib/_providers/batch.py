"""Making the calls of one reply: reads at once, and each write in its turn."""

import asyncio
import contextvars
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

from toolcrib._client.blocking.client import Session
from toolcrib._protocol.errors import InvalidRequestError, UnavailableError
from toolcrib._protocol.models import ToolResult
from toolcrib._providers.table import Request

Step = Request | ToolResult
"""A call to make, or the result of one that is not worth making."""


class _AwaitedCalls(Protocol):
    def call(
        self, path: str, arguments: str, /, *, timeout: float | None
    ) -> Awaitable[ToolResult]: ...


class AsyncCaller(Protocol):
    """An `AsyncClient`, one of its sessions, or the `Context` of a tool."""

    @property
    def tools(self) -> _AwaitedCalls: ...


def check_session(crib: object) -> None:
    if not isinstance(crib, Session) and not hasattr(getattr(crib, "tools", None), "call"):
        raise InvalidRequestError(
            f"The first argument must be a Toolcrib client or session, not {type(crib).__name__}."
        )


@dataclass(frozen=True)
class Batch:
    steps: list[Step]
    timeout: float | None
    concurrency: int = 1

    def run(self, crib: Session) -> list[ToolResult]:
        def make(step: Step) -> ToolResult | Exception:
            if isinstance(step, ToolResult):
                return step
            try:
                return crib.tools.call(step.path, step.arguments_json, timeout=self.timeout)
            except Exception as error:
                return error

        if (threads := min(self.concurrency, len(self.steps))) <= 1:
            return self._settled(list(map(make, self.steps)))
        pool = ThreadPoolExecutor(threads, thread_name_prefix="toolcrib-call")
        try:
            outcomes = []
            for steps in self._stages():
                calls = [pool.submit(contextvars.copy_context().run, make, step) for step in steps]
                outcomes += [call.result() for call in calls]
            return self._settled(outcomes)
        finally:
            pool.shutdown(cancel_futures=True)  # After an interrupt, no further call starts.

    async def run_async(self, crib: AsyncCaller) -> list[ToolResult]:
        places = asyncio.Semaphore(self.concurrency)

        async def make(step: Step) -> ToolResult | Exception:
            if isinstance(step, ToolResult):
                return step
            try:
                async with places:
                    return await crib.tools.call(
                        step.path, step.arguments_json, timeout=self.timeout
                    )
            except Exception as error:
                return error

        outcomes = []
        for steps in self._stages():
            async with asyncio.TaskGroup() as group:
                calls = [group.create_task(make(step)) for step in steps]
            outcomes += [call.result() for call in calls]
        return self._settled(outcomes)

    def _stages(self) -> list[list[Step]]:
        """A write runs alone, since the calls around it may count on the model's order."""
        stages: list[list[Step]] = [[]]
        for step in self.steps:
            if isinstance(step, Request) and not step.read_only:
                stages += [[step], []]
            else:
                stages[-1].append(step)
        return stages

    def _settled(self, outcomes: list[ToolResult | Exception]) -> list[ToolResult]:
        """A lost gateway raises only if nothing ran: else the model must hear what did."""
        made = [o for step, o in zip(self.steps, outcomes, strict=True) if o is not step]
        nothing_ran = all(isinstance(o, UnavailableError) and o.retryable for o in made)
        results = []
        for step, outcome in zip(self.steps, outcomes, strict=True):
            if isinstance(outcome, ToolResult):
                results.append(outcome)
            elif isinstance(outcome, UnavailableError) and not nothing_ran:
                assert isinstance(step, Request)
                results.append(_lost(step, outcome))
            else:
                raise outcome
        return results


def _lost(request: Request, error: UnavailableError) -> ToolResult:
    return ToolResult(
        success=False,
        tool_name=request.path,
        error="The connection to the tools was lost.",
        error_code=error.reason,
        retryable=error.retryable,
        outcome_unknown=error.outcome_unknown,
        call_id=error.call_id,
    )
