"""`ctx.resources` and `ctx.prompts`: a tool reads what its caller sees, and changes nothing."""

import base64
from typing import Any

from toolcrib import InvalidRequestError
from toolcrib_server.call.call import Call, Callback
from toolcrib_server.library.library import Library

MAX_LISTED = 1000

Params = dict[str, Any]


def _text(params: Params, name: str) -> str:
    if not isinstance(text := params.get(name, ""), str):
        raise InvalidRequestError(f"{name} must be text.")
    return text


def _limit(params: Params) -> int:
    if type(limit := params.get("limit")) is not int:
        raise InvalidRequestError("limit must be a whole number.")
    return limit


def _page(params: Params) -> tuple[str, str, int]:
    if not 1 <= (limit := _limit(params)) <= MAX_LISTED:
        raise InvalidRequestError(f"limit must be from 1 to {MAX_LISTED:,}.")
    return _text(params, "prefix"), _text(params, "after"), limit


def library_methods(library: Library) -> dict[str, Callback]:
    resources, prompts = library.resources, library.prompts

    async def list_resources(call: Call, params: Params) -> list[Params]:
        found = await resources.list(call.caller, call.request.session_id, *_page(params))
        return [vars(each) for each in found]

    async def get_resource(call: Call, params: Params) -> Params:
        found = await resources.get(call.caller, call.request.session_id, _text(params, "name"))
        # Text too, since JSON's escapes could make it six times as long.
        raw = found.content.encode() if isinstance(found.content, str) else found.content
        return vars(found) | {"content": base64.b64encode(raw).decode()}

    async def search_resources(call: Call, params: Params) -> list[Params]:
        wanted = _text(params, "query"), _text(params, "prefix"), _limit(params)
        found = await resources.search(call.caller, call.request.session_id, *wanted)
        return [vars(each) for each in found]

    async def list_prompts(call: Call, params: Params) -> list[Params]:
        found = await prompts.list(call.caller, call.request.session_id, *_page(params))
        return [vars(each) for each in found]

    async def get_prompt(call: Call, params: Params) -> Params:
        return vars(await prompts.get(call.caller, call.request.session_id, _text(params, "name")))

    async def render_prompt(call: Call, params: Params) -> str:
        if not isinstance(values := params.get("values", {}), dict):
            raise InvalidRequestError("values must be a JSON object.")
        name = _text(params, "name")
        return await prompts.render(call.caller, call.request.session_id, name, values)

    return {
        "resources.list": list_resources,
        "resources.get": get_resource,
        "resources.search": search_resources,
        "prompts.list": list_prompts,
        "prompts.get": get_prompt,
        "prompts.render": render_prompt,
    }
