"""A server's resources and prompts, as the unlisted tools through which the gateway serves them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from toolcrib_worker import Context, Output, Tool, ToolError
from toolcrib_worker._formats import member, text_at
from toolcrib_worker.toolkits.sources._mcp._definitions import name_header
from toolcrib_worker.toolkits.sources._mcp._lists import read_list
from toolcrib_worker.toolkits.sources._mcp._results import check_size, content_of
from toolcrib_worker.toolkits.sources._mcp._session import Session
from toolcrib_worker.toolkits.sources._mcp._toolkit import McpSettings
from toolcrib_worker.toolkits.sources._mcp._transport import Stale

_TEXTS = ("uri", "uriTemplate", "name", "title", "description", "mimeType")
_NOT_FOUND_IN_2025 = "error -32002"


class Library:
    def __init__(
        self, settings: McpSettings, live: Callable[[Context], Awaitable[Session]]
    ) -> None:
        self._settings = settings
        self._live = live

    def tools(self, session: Session) -> Iterator[Tool]:
        tool = partial(Tool, side_effects="read", output_schema={})
        if session.offers("resources"):
            yield tool(self._read, name="mcp.resources.read")
            yield tool(partial(self._list, kind="resources"), name="mcp.resources.list")
            yield tool(
                partial(self._list, kind="resourceTemplates"), name="mcp.resources.templates"
            )
        if session.offers("prompts"):
            yield tool(self._get, name="mcp.prompts.get")
            yield tool(partial(self._list, kind="prompts"), name="mcp.prompts.list")

    async def _list(self, ctx: Context, kind: str) -> list[Any]:
        """List the server's own."""
        items = await self._ask(ctx, lambda session: read_list(session, kind, ctx))
        return list(map(_described, items))

    async def _read(self, ctx: Context, uri: str) -> Output:
        """Read one of the server's resources."""
        result = await self._fetch(ctx, "resources/read", uri, {"uri": uri})
        blocks = [{"type": "resource", "resource": part} for part in _listed(result, "contents")]
        return Output(content=list(map(content_of, blocks)))

    async def _get(self, ctx: Context, name: str, arguments: dict[str, str]) -> dict[str, Any]:
        """Fill in one of the server's prompts."""
        result = await self._fetch(ctx, "prompts/get", name, {"name": name, "arguments": arguments})
        return {
            "description": text_at(result, "description"),
            "messages": _listed(result, "messages"),
        }

    async def _fetch(self, ctx: Context, method: str, name: str, params: dict[str, Any]) -> Any:
        response = await self._ask(
            ctx,
            lambda session: session.request(
                method, params, ctx, headers=name_header(name) if session.is_routed else {}
            ),
        )
        check_size(response, self._settings.max_response_bytes, changes_nothing=True)
        if member(response.result, "resultType") == "input_required":
            raise ToolError("The MCP server asks a question first, which only a tool may do here.")
        return response.result

    async def _ask(self, ctx: Context, ask: Callable[[Session], Awaitable[Any]]) -> Any:
        session, seconds = await self._live(ctx), self._settings.timeout_seconds
        try:
            async with asyncio.timeout(seconds):
                try:
                    return await ask(session)
                except Stale:
                    return await ask(session := await self._live(ctx))
        except TimeoutError:
            reason = f"The MCP server said nothing for {seconds:g} s (timeout_seconds)."
            raise ToolError(reason, code="TIMEOUT", retryable=True) from None
        except ToolError as error:
            code = "INVALID_ARGUMENTS" if _NOT_FOUND_IN_2025 in str(error) else error.code
            text = session.transport.explain(str(error))
            raise ToolError(text, code=code, retryable=error.retryable) from None


def _listed(value: Any, key: str) -> list[Any]:
    return found if isinstance(found := member(value, key), list) else []


def _described(item: Any) -> dict[str, Any]:
    """Only what is well formed, since a client refuses a whole list over one item."""
    about: dict[str, Any] = {key: text for key in _TEXTS if (text := text_at(item, key))}
    about.setdefault("name", about.get("uri") or about.get("uriTemplate", ""))
    if type(size := member(item, "size")) is int:
        about["size"] = size
    if arguments := _listed(item, "arguments"):
        about["arguments"] = [
            _described(each) | {"required": member(each, "required") is True} for each in arguments
        ]
    return about
