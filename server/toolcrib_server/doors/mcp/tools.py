"""`tools/list` and `tools/call`."""

from typing import Any

from mcp.shared.inbound import X_MCP_HEADER_KEY
from mcp_types import INVALID_REQUEST

from toolcrib import ErrorCode
from toolcrib._formats.json_text import JsonError
from toolcrib._formats.jsonrpc import Message
from toolcrib_server.api.api import Api
from toolcrib_server.call.call import CallRequest
from toolcrib_server.catalog.entry import Target
from toolcrib_server.catalog.listing import list_tools
from toolcrib_server.catalog.view import View
from toolcrib_server.doors.mcp import search
from toolcrib_server.doors.mcp.attempt import Attempt
from toolcrib_server.doors.mcp.definitions import define, input_schema, without_aliases
from toolcrib_server.doors.mcp.errors import RpcError
from toolcrib_server.doors.mcp.events import Relay
from toolcrib_server.doors.mcp.exchange import Exchange, page
from toolcrib_server.doors.mcp.messages import header_mismatch
from toolcrib_server.doors.mcp.names import CALL, READ, SEARCH, names_in
from toolcrib_server.doors.mcp.results import render_whole
from toolcrib_server.doors.mcp.stateful import call_and_ask
from toolcrib_server.doors.mcp.stateless import Rounds
from toolcrib_server.refusal import Refusal


def _script_tools(view: View) -> list[Target]:
    for entry in view.entries.values():
        if entry.configuration.toolkit == "code" and (tools := list(entry.visible_tools())):
            return [Target(entry, tool) for tool in tools]
    raise RpcError(
        INVALID_REQUEST,
        "`?mode=code` needs `- toolkit: code` in toolcrib.yaml, and a role that allows `code.*`.",
    )


class ToolMethods:
    def __init__(self, api: Api, rounds: Rounds) -> None:
        self._api = api
        self._processes = api.shares.processes
        self._rounds = rounds

    async def list_tools(self, exchange: Exchange, message: Message) -> None:
        view = await self._api.views.of(exchange.caller, exchange.session_id)
        names = names_in(view)
        if exchange.mode == "code":
            listed, searchable = _script_tools(view), False
        else:
            listed = [] if exchange.mode else await list_tools(view)
            searchable = bool(exchange.mode) or len(listed) < len(names.visible)
        schemas = {each.path: await input_schema(each.tool, self._processes) for each in listed}

        def encode(item: Target | dict[str, Any]) -> dict[str, Any]:
            if isinstance(item, dict):
                return item
            definition = define(names.of(item), item.tool, schemas[item.path].text)
            if exchange.mode == "code" and item.tool.name == "search":
                definition["description"] += search.what_there_is(view)
            return definition

        items = [*(search.definitions(view) if searchable else ()), *listed]
        result = page("tools", items, message.params, encode)
        await exchange.finish(result, cacheable=True)

    async def call_tool(self, exchange: Exchange, message: Message) -> None:
        view = await self._api.views.of(exchange.caller, exchange.session_id)
        name, arguments_json = message.params["name"], message.arguments_json
        direct = name != CALL
        try:
            if name in (SEARCH, READ):
                found = await search.look_up(view, name, arguments_json, self._processes)
                return await exchange.finish(render_whole(found))
            if not direct:
                name, arguments_json = await search.unwrap_call(arguments_json, self._processes)
        except Refusal as refusal:
            return await exchange.finish(render_whole(refusal.result))
        if (target := names_in(view).find(name)) is None:
            return await self._refuse_unknown(exchange, message, view, name, arguments_json)
        schema = await input_schema(target.tool, self._processes)
        if direct and exchange.stateless:
            await self._check_headers(exchange, target, schema.text, arguments_json)
        unfit = None
        if schema.aliases:
            job = (without_aliases, arguments_json, target.tool.input_schema_json)
            try:
                arguments_json = await self._processes.read(*job)
            except JsonError as error:
                unfit = Refusal(ErrorCode.INVALID_ARGUMENTS, f"Invalid arguments: {error}.")
        params, relay = message.params, Relay(exchange, message.params, target.path)
        attempt = Attempt(self._api, exchange, params, target, arguments_json, direct, relay, unfit)
        if exchange.stateless and (exchange.can_be_asked or params.get("requestState")):
            return await self._rounds.serve(attempt)
        return await call_and_ask(attempt)

    async def _refuse_unknown(
        self, exchange: Exchange, message: Message, view: View, name: str, arguments_json: str
    ) -> None:
        """The pipeline audits it, and never gets to resolve the name its own way."""
        pipeline, request = self._api.pipeline, CallRequest(name, arguments_json)
        request.session_id = exchange.session_id
        exchange.trace(request, message.params)
        with pipeline.new_call(exchange.caller, request) as call:
            try:
                pipeline.rates.spend(exchange.caller)
            except Refusal as refusal:
                call.interrupt(refusal)
            else:
                call.interrupt(search.unknown_tool(view, name))
            await exchange.finish(render_whole(await pipeline.run(call)))

    async def _check_headers(
        self, exchange: Exchange, target: Target, schema_json: str, arguments_json: str
    ) -> None:
        """A proxy may have routed by the `Mcp-Param-*` headers, so they must tell the truth."""
        if X_MCP_HEADER_KEY not in schema_json or target.entry.objection(target.tool):
            return
        job = (header_mismatch, arguments_json, schema_json, exchange.headers)
        if rejection := await self._processes.read(*job):
            raise RpcError.rejecting(rejection)
