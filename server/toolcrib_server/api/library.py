"""Operations on resources and prompts."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from toolcrib import LimitError
from toolcrib._formats.json_text import MAX_PROMPT_VALUES
from toolcrib._protocol import library_wire as wire
from toolcrib._protocol.library import MAX_ADDED_AT_ONCE
from toolcrib.v1 import library_pb2 as pb
from toolcrib_server.api.paging import page
from toolcrib_server.identity.caller import Caller
from toolcrib_server.library.library import Library

T = TypeVar("T")

_DEFAULT_MATCHES = 10


async def _one_by_one(convert: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Other requests run in between, since a batch's metadata can take seconds to convert."""
    converted = []
    for item in items:
        converted.append(convert(item))
        await asyncio.sleep(0)
    return converted


class LibraryApi:
    def __init__(self, library: Library) -> None:
        self._resources = library.resources
        self._prompts = library.prompts

    async def add_resources(
        self, caller: Caller, request: pb.AddResourcesRequest
    ) -> pb.AddResourcesResponse:
        if len(request.resources) > MAX_ADDED_AT_ONCE:
            raise LimitError(f"One request may add {MAX_ADDED_AT_ONCE:,}. Send them in batches.")
        resources = await _one_by_one(wire.decode_resource, request.resources)
        scope = wire.decode_scope(request.scope)
        added = await self._resources.add(
            caller, request.session_id, resources, scope, replace=request.replace
        )
        return pb.AddResourcesResponse(resources=await _one_by_one(wire.encode_resource, added))

    async def list_resources(
        self, caller: Caller, request: pb.ListResourcesRequest
    ) -> pb.ListResourcesResponse:
        found = await self._resources.list(caller, request.session_id, request.prefix)
        resources, token = page(found, request, wire.encode_resource)
        return pb.ListResourcesResponse(resources=resources, next_page_token=token)

    async def get_resource(
        self, caller: Caller, request: pb.GetResourceRequest
    ) -> pb.GetResourceResponse:
        found = await self._resources.get(caller, request.session_id, request.name)
        return pb.GetResourceResponse(resource=wire.encode_resource(found))

    async def search_resources(
        self, caller: Caller, request: pb.SearchResourcesRequest
    ) -> pb.SearchResourcesResponse:
        limit = request.limit or _DEFAULT_MATCHES
        found = await self._resources.search(
            caller, request.session_id, request.query, request.prefix, limit
        )
        return pb.SearchResourcesResponse(matches=map(wire.encode_match, found))

    async def remove_resource(
        self, caller: Caller, request: pb.RemoveResourceRequest
    ) -> pb.RemoveResourceResponse:
        scope = wire.decode_scope(request.scope)
        removed = await self._resources.remove(caller, request.session_id, request.name, scope)
        return pb.RemoveResourceResponse(removed=removed)

    async def add_prompt(
        self, caller: Caller, request: pb.AddPromptRequest
    ) -> pb.AddPromptResponse:
        prompt, scope = wire.decode_prompt(request.prompt), wire.decode_scope(request.scope)
        added = await self._prompts.add(
            caller, request.session_id, prompt, scope, replace=request.replace
        )
        return pb.AddPromptResponse(prompt=wire.encode_prompt(added))

    async def list_prompts(
        self, caller: Caller, request: pb.ListPromptsRequest
    ) -> pb.ListPromptsResponse:
        found = await self._prompts.list(caller, request.session_id, request.prefix)
        prompts, token = page(found, request, wire.encode_prompt)
        return pb.ListPromptsResponse(prompts=prompts, next_page_token=token)

    async def get_prompt(
        self, caller: Caller, request: pb.GetPromptRequest
    ) -> pb.GetPromptResponse:
        found = await self._prompts.get(caller, request.session_id, request.name)
        return pb.GetPromptResponse(prompt=wire.encode_prompt(found))

    async def render_prompt(
        self, caller: Caller, request: pb.RenderPromptRequest
    ) -> pb.RenderPromptResponse:
        values = wire.decode_object(request.values_json, "The values", MAX_PROMPT_VALUES)
        text = await self._prompts.render(caller, request.session_id, request.name, values)
        return pb.RenderPromptResponse(text=text)

    async def remove_prompt(
        self, caller: Caller, request: pb.RemovePromptRequest
    ) -> pb.RemovePromptResponse:
        scope = wire.decode_scope(request.scope)
        removed = await self._prompts.remove(caller, request.session_id, request.name, scope)
        return pb.RemovePromptResponse(removed=removed)
