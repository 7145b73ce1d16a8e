"""What the frameworks' adapters share: one call at a time, through either client."""

import asyncio
from collections.abc import Collection, Iterable
from typing import Any

from toolcrib._client.aio.client import AsyncSession
from toolcrib._client.blocking.client import Session
from toolcrib._client.encoding import milliseconds
from toolcrib._protocol.errors import InvalidRequestError
from toolcrib._protocol.models import ToolDefinition
from toolcrib._providers.adapter import Media
from toolcrib._providers.answers import Answer
from toolcrib._providers.batch import Batch, check_session
from toolcrib._providers.table import ModelCall, Table
from toolcrib._schemas import dialects


class Caller:
    """Tools that are bound to a client."""

    def __init__(
        self,
        crib: Session | AsyncSession,
        tools: Iterable[ToolDefinition],
        timeout: float | None,
        max_result_chars: int,
        media: Media,
        refused_media: Collection[str] = (),
    ) -> None:
        check_session(crib)
        milliseconds(timeout, "timeout")
        self._crib = crib
        self._timeout = timeout
        self.table = Table(
            tools,
            dialects.without_references,
            max_result_chars=max_result_chars,
            media=media,
            refused_media=refused_media,
        )

    def call(self, name: str, arguments: dict[str, Any]) -> Answer:
        if isinstance(self._crib, AsyncSession):
            raise InvalidRequestError("These tools are an AsyncClient's. Call them with `ainvoke`.")
        call = ModelCall(name, arguments)
        [result] = Batch([self.table.request(call)], self._timeout).run(self._crib)
        return self.table.answer(call, result)

    async def call_async(self, name: str, arguments: dict[str, Any]) -> Answer:
        if isinstance(self._crib, Session):
            return await asyncio.to_thread(self.call, name, arguments)
        call = ModelCall(name, arguments)
        [result] = await Batch([self.table.request(call)], self._timeout).run_async(self._crib)
        return self.table.answer(call, result)
