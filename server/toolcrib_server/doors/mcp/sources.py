"""The resources and prompts of configurations that have their own, such as MCP sources.

Each request is a call of one of the configuration's unlisted tools, so roles, rules and the audit
log apply to it as to any other.
"""

import asyncio
import logging
from dataclasses import replace
from typing import Any

import orjson
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from toolcrib import Content, ErrorCode, ToolResult
from toolcrib._formats import json_text
from toolcrib._formats.jsonrpc import member, text_at
from toolcrib_server.api.api import Api
from toolcrib_server.call.call import CallRequest
from toolcrib_server.catalog.entry import Entry
from toolcrib_server.doors.mcp.errors import RpcError
from toolcrib_server.doors.mcp.exchange import Exchange, Result
from toolcrib_server.doors.mcp.results import contents

log = logging.getLogger(__name__)

_PREFIX = "toolcrib://sources/"
_READ, _GET = "mcp.resources.read", "mcp.prompts.get"
_LISTS = {
    "resources": ("mcp.resources.list", "uri"),
    "resourceTemplates": ("mcp.resources.templates", "uriTemplate"),
    "prompts": ("mcp.prompts.list", "name"),
}
"""The tool for each list, and the member that identifies an item."""

_LIST_SECONDS = 15


def readable(entry: Entry, part: Content) -> Content:
    """A link to a configuration's resource, as this gateway serves it. One to the web stays."""
    if part.kind != "link" or entry.tool(_READ) is None:
        return part
    return replace(part, uri=_served(entry.configuration.name, part.uri))


def _served(source: str, uri: str) -> str:
    return uri if uri.lower().startswith(("http:", "https:")) else f"{_PREFIX}{source}/{uri}"


class Sources:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def items(self, exchange: Exchange, kind: str) -> list[Result]:
        """Those of every configuration that answers in time."""
        view = await self._api.views.of(exchange.caller, exchange.session_id)
        tool_name, key = _LISTS[kind]

        async def ask(name: str) -> list[Result]:
            result = await self._call(exchange, f"{name}.{tool_name}", {}, _LIST_SECONDS)
            if not result.success:
                log.info("The %s of %s are not listed: %s", kind, name, result.error_code)
                return []
            start = f"{name}__" if kind == "prompts" else f"{_PREFIX}{name}/"
            return await self._api.shares.processes.read(_renamed, result.data_json, key, start)

        names = [
            name
            for name, entry in view.entries.items()
            if (tool := entry.tool(tool_name)) and not entry.objection(tool)
        ]
        return [item for items in await asyncio.gather(*map(ask, names)) for item in items]

    async def read(self, exchange: Exchange, uri: str) -> Result | None:
        """None if it is no configuration's. Raises `RpcError`."""
        name, _, own = uri.removeprefix(_PREFIX).partition("/")
        view = await self._api.views.of(exchange.caller, exchange.session_id)
        entry = view.entries.get(name) if uri.startswith(_PREFIX) else None
        if entry is None or entry.tool(_READ) is None:
            return None
        result = _answer(await self._call(exchange, f"{name}.{_READ}", {"uri": own}))
        parts = [
            contents(
                f"{_PREFIX}{name}/{part.uri or own}",
                part.mime_type,
                part.data.decode(errors="replace") if part.is_text else part.data,
            )
            for part in result.content
            if part.kind == "file"
        ]
        return {"contents": parts}

    async def prompt(self, exchange: Exchange, name: str, values: dict[str, str]) -> Result | None:
        """None if it is no configuration's. Raises `RpcError`."""
        view = await self._api.views.of(exchange.caller, exchange.session_id)
        for source in sorted(view.entries, key=len, reverse=True):
            if name.startswith(f"{source}__") and view.entries[source].tool(_GET):
                arguments = {"name": name.removeprefix(f"{source}__"), "arguments": values}
                result = _answer(await self._call(exchange, f"{source}.{_GET}", arguments))
                return await self._api.shares.processes.read(_prompt, result.data_json, source)
        return None

    async def _call(
        self, exchange: Exchange, path: str, arguments: dict[str, Any], seconds: float = 0
    ) -> ToolResult:
        request = CallRequest(path, json_text.dumps(arguments), exchange.session_id, seconds)
        with self._api.pipeline.new_call(exchange.caller, request) as call:
            return await self._api.pipeline.run(call)


def _answer(result: ToolResult) -> ToolResult:
    if result.success:
        return result
    theirs = result.error_code in (ErrorCode.INVALID_ARGUMENTS, ErrorCode.DENIED)
    code, text = (
        INVALID_PARAMS if theirs else INTERNAL_ERROR,
        f"{result.error_code}: {result.error}",
    )
    raise RpcError(code, text, {"reason": result.error_code}, status=200)


def _parsed(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return None


def _renamed(items_json: str, key: str, start: str) -> list[Result]:
    items = parsed if isinstance(parsed := _parsed(items_json), list) else []
    return [item | {key: start + item[key]} for item in items if isinstance(member(item, key), str)]


def _prompt(prompt_json: str, source: str) -> Result:
    prompt = _parsed(prompt_json)
    messages = member(prompt, "messages")
    for part in (member(m, "content") for m in messages) if isinstance(messages, list) else ():
        if member(part, "type") == "resource_link":
            part["uri"] = _served(source, text_at(part, "uri"))
    known = {key: member(prompt, key) for key in ("description", "messages")}
    return {"messages": []} | {key: value for key, value in known.items() if value}
