"""The JSON-RPC messages of one HTTP response."""

import asyncio
from collections.abc import MutableMapping
from typing import Any

import orjson

from toolcrib._formats import json_text
from toolcrib._formats.jsonrpc import RequestId
from toolcrib_server.doors.http.answer import Answer
from toolcrib_server.doors.mcp.errors import RpcError


class Reply(Answer):
    id: RequestId | None = None

    async def notify(self, method: str, params: dict[str, Any], request_id: str = "") -> None:
        """Send a notification, or with an id a request, ahead of the result."""
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        if request_id:
            message["id"] = request_id
        await self.event(json_text.dumps(message).encode())

    async def result(self, result_json: bytes) -> None:
        await self.finish(self._response(b"result", result_json))

    async def error(self, error: RpcError) -> None:
        await self.finish(self._response(b"error", orjson.dumps(error.body)), error.status)

    def _response(self, kind: bytes, value: bytes) -> bytes:
        return b'{"jsonrpc":"2.0","id":%b,"%b":%b}' % (
            json_text.dumps(self.id).encode(),
            kind,
            value,
        )


class BatchedReply(Reply):
    """The answer to one message of a batch, kept to be sent with the others."""

    def __init__(self, whole: Reply) -> None:
        super().__init__(asyncio.Future, self._keep, may_stream=False)
        self._whole = whole
        self.body = b""

    async def _keep(self, part: MutableMapping[str, Any]) -> None:
        self.body += (data := part.get("body", b""))
        if self._whole.lease:
            self._whole.lease.charge(len(data))
