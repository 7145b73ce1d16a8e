"""Resources and prompts: the library's, and after them those of sources."""

import re
from typing import Any
from urllib.parse import quote, unquote

from mcp_types import INVALID_PARAMS

from toolcrib import NotFoundError, PromptInfo, ResourceInfo
from toolcrib._formats import json_text
from toolcrib._formats.jsonrpc import Message
from toolcrib_server.api.api import Api
from toolcrib_server.doors.mcp.errors import RpcError
from toolcrib_server.doors.mcp.exchange import Exchange, page
from toolcrib_server.doors.mcp.forms import Question, action_in
from toolcrib_server.doors.mcp.results import contents, text_block
from toolcrib_server.doors.mcp.sources import Sources

_PREFIX = "toolcrib://resources/"
_URI = re.compile(r"(?!toolcrib:)[a-z][a-z0-9+.-]*://[!#-;=?-Z_a-z~]+")
_NOT_FOUND_IN_2025 = -32002


def uri_of(name: str) -> str:
    """A resource that is named by a URI keeps it."""
    return name if _URI.fullmatch(name) else _PREFIX + quote(name)


def name_at(uri: str) -> str:
    return unquote(uri.removeprefix(_PREFIX)) if uri.startswith(_PREFIX) else uri


def _described(info: ResourceInfo | PromptInfo) -> dict[str, Any]:
    return {"name": info.name} | ({"description": info.description} if info.description else {})


def _resource(info: ResourceInfo) -> dict[str, Any]:
    about = {"uri": uri_of(info.name), "mimeType": info.mime_type, "size": info.size}
    return _described(info) | about


def _prompt(info: PromptInfo) -> dict[str, Any]:
    return _described(info) | {"arguments": [{"name": s, "required": True} for s in info.slots]}


class LibraryMethods:
    def __init__(self, api: Api) -> None:
        self._resources = api.library.resources
        self._prompts = api.library.prompts
        self._sources = Sources(api)

    async def list_resources(self, exchange: Exchange, message: Message) -> None:
        found = await self._resources.list(exchange.caller, exchange.session_id)
        await self._list(exchange, message, "resources", list(map(_resource, found)))

    async def list_templates(self, exchange: Exchange, message: Message) -> None:
        await self._list(exchange, message, "resourceTemplates", [])

    async def _list(
        self, exchange: Exchange, message: Message, kind: str, own: list[dict[str, Any]]
    ) -> None:
        items = own + await self._sources.items(exchange, kind)
        await exchange.finish(page(kind, items, message.params, dict), cacheable=True)

    async def read_resource(self, exchange: Exchange, message: Message) -> None:
        uri = message.params["uri"]
        if result := await self._sources.read(exchange, uri):
            return await exchange.finish(result, cacheable=True)
        try:
            found = await self._resources.get(exchange.caller, exchange.session_id, name_at(uri))
        except NotFoundError as error:
            code = INVALID_PARAMS if exchange.stateless else _NOT_FOUND_IN_2025
            data = {"uri": uri, "reason": error.reason}
            raise RpcError(code, str(error), data, status=200) from None
        result = {"contents": [contents(uri, found.mime_type, found.content)]}
        return await exchange.finish(result, cacheable=True)

    async def list_prompts(self, exchange: Exchange, message: Message) -> None:
        found = await self._prompts.list(exchange.caller, exchange.session_id)
        await self._list(exchange, message, "prompts", list(map(_prompt, found)))

    async def get_prompt(self, exchange: Exchange, message: Message) -> None:
        params = message.params
        name, values = params["name"], params.get("arguments") or {}
        try:
            prompt = await self._prompts.get(exchange.caller, exchange.session_id, name)
        except NotFoundError:
            if result := await self._sources.prompt(exchange, name, values):
                return await exchange.finish(result)
            raise
        missing = [slot for slot in prompt.slots if slot not in values]
        if missing and exchange.stateless and exchange.can_be_asked:
            form = {"properties": {slot: {"type": "string"} for slot in missing}}
            question = Question("", f"Fill in {prompt.name}.", form | {"required": missing})
            if (response := (params.get("inputResponses") or {}).get(question.key)) is None:
                return await exchange.finish(question.input_required())
            if action_in(response) == "accept":
                values = json_text.loads(question.content_json(response)) | values
        text = await self._prompts.render(exchange.caller, exchange.session_id, prompt.name, values)
        messages = [{"role": "user", "content": text_block(text)}]
        return await exchange.finish({"description": prompt.description, "messages": messages})
