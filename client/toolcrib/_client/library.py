"""`crib.resources` and `crib.prompts`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from toolcrib._client.link import View
from toolcrib._client.rpc import AsyncGroup, Group, Operation, awaits, blocks, pages, send
from toolcrib._protocol import library_wire as wire
from toolcrib._protocol.errors import InvalidRequestError
from toolcrib._protocol.library import (
    MAX_ADDED_AT_ONCE,
    Prompt,
    PromptInfo,
    Resource,
    ResourceInfo,
    ResourceMatch,
)
from toolcrib._protocol.limits import MAX_BATCH_BYTES
from toolcrib._protocol.models import Scope
from toolcrib._protocol.wire import encode_scope
from toolcrib.v1 import library_pb2 as pb


def add_resource(
    view: View,
    name: str,
    content: str | bytes,
    *,
    description: str = "",
    mime_type: str = "",
    metadata: dict[str, Any] | None = None,
    scope: Scope | None = None,
    replace: bool = False,
) -> Operation[ResourceInfo]:
    """Add a resource. It takes `replace` to overwrite a different one of that name.

    `scope` is by default this session's. "user" keeps it, and an admin's "operator" shares it.
    """
    resource = Resource(
        name, content, description=description, mime_type=mime_type, metadata=metadata or {}
    )
    return (yield from add_resources(view, [resource], scope=scope, replace=replace))[0]


def add_resources(
    view: View, resources: Iterable[Resource], *, scope: Scope | None = None, replace: bool = False
) -> Operation[list[ResourceInfo]]:
    """Add many resources, in batches. If one batch is refused, those before it stay."""
    added: list[ResourceInfo] = []
    for batch in _batches(resources):
        request = pb.AddResourcesRequest(
            session_id=view.session_id, scope=encode_scope(scope), resources=batch, replace=replace
        )
        reply = yield from send(view, request, pb.AddResourcesResponse)
        added += map(wire.decode_resource_info, reply.resources)
    return added


def _batches(resources: Iterable[Resource]) -> Iterator[list[pb.Resource]]:
    batch: list[pb.Resource] = []
    size = 0
    for message in map(wire.encode_resource, resources):
        batch.append(message)
        size += message.ByteSize()
        if size >= MAX_BATCH_BYTES or len(batch) == MAX_ADDED_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def list_resources(view: View, prefix: str = "") -> Operation[list[ResourceInfo]]:
    """The resources whose names start with `prefix`, by name, without their content."""
    request = pb.ListResourcesRequest(session_id=view.session_id, prefix=prefix)
    replies = yield from pages(view, request, pb.ListResourcesResponse)
    return [wire.decode_resource_info(each) for reply in replies for each in reply.resources]


def get_resource(view: View, name: str) -> Operation[Resource]:
    """A resource with its content. Raises `NotFoundError`."""
    request = pb.GetResourceRequest(session_id=view.session_id, name=name)
    return wire.decode_resource((yield from send(view, request, pb.GetResourceResponse)).resource)


def search_resources(
    view: View, query: str, *, prefix: str = "", limit: int = 10
) -> Operation[list[ResourceMatch]]:
    """The resources that best match some words, by name, description, metadata and text."""
    if not 0 < limit < 2**32:
        raise InvalidRequestError("limit must be from 1 to 100.")
    request = pb.SearchResourcesRequest(
        session_id=view.session_id, query=query, prefix=prefix, limit=limit
    )
    reply = yield from send(view, request, pb.SearchResourcesResponse)
    return [wire.decode_match(match) for match in reply.matches]


def remove_resource(view: View, name: str, *, scope: Scope | None = None) -> Operation[bool]:
    """Delete a resource, by default the nearest of your own. Returns whether it was there."""
    request = pb.RemoveResourceRequest(
        session_id=view.session_id, name=name, scope=encode_scope(scope)
    )
    return (yield from send(view, request, pb.RemoveResourceResponse)).removed


def add_prompt(
    view: View,
    name: str,
    template: str,
    *,
    description: str = "",
    metadata: dict[str, Any] | None = None,
    scope: Scope | None = None,
    replace: bool = False,
) -> Operation[PromptInfo]:
    """Add a template with `{{name}}` slots. It takes `replace` to overwrite a different one.

    `scope` is by default this session's. "user" keeps it, and an admin's "operator" shares it.
    """
    prompt = Prompt(name, template, description=description, metadata=metadata or {})
    request = pb.AddPromptRequest(
        session_id=view.session_id,
        scope=encode_scope(scope),
        prompt=wire.encode_prompt(prompt),
        replace=replace,
    )
    return wire.decode_prompt_info((yield from send(view, request, pb.AddPromptResponse)).prompt)


def list_prompts(view: View, prefix: str = "") -> Operation[list[PromptInfo]]:
    """The prompts whose names start with `prefix`, by name, without their templates."""
    request = pb.ListPromptsRequest(session_id=view.session_id, prefix=prefix)
    replies = yield from pages(view, request, pb.ListPromptsResponse)
    return [wire.decode_prompt_info(each) for reply in replies for each in reply.prompts]


def get_prompt(view: View, name: str) -> Operation[Prompt]:
    """A prompt with its template. Raises `NotFoundError`."""
    request = pb.GetPromptRequest(session_id=view.session_id, name=name)
    return wire.decode_prompt((yield from send(view, request, pb.GetPromptResponse)).prompt)


def render_prompt(view: View, name: str, values: Mapping[str, Any] | None = None) -> Operation[str]:
    """A prompt with its slots filled. `InvalidRequestError` names those that have no value."""
    text = wire.encode_object(values or {}, "The values")
    request = pb.RenderPromptRequest(session_id=view.session_id, name=name, values_json=text)
    return (yield from send(view, request, pb.RenderPromptResponse)).text


def remove_prompt(view: View, name: str, *, scope: Scope | None = None) -> Operation[bool]:
    """Delete a prompt, by default the nearest of your own. Returns whether it was there."""
    request = pb.RemovePromptRequest(
        session_id=view.session_id, name=name, scope=encode_scope(scope)
    )
    return (yield from send(view, request, pb.RemovePromptResponse)).removed


class Resources(Group):
    """Documents for a model to read."""

    add = blocks(add_resource)
    add_many = blocks(add_resources)
    get = blocks(get_resource)
    search = blocks(search_resources)
    remove = blocks(remove_resource)
    list = blocks(list_resources)


class AsyncResources(AsyncGroup):
    """Documents for a model to read."""

    add = awaits(add_resource)
    add_many = awaits(add_resources)
    get = awaits(get_resource)
    search = awaits(search_resources)
    remove = awaits(remove_resource)
    list = awaits(list_resources)


class Prompts(Group):
    """Templates with `{{name}}` slots."""

    add = blocks(add_prompt)
    get = blocks(get_prompt)
    render = blocks(render_prompt)
    remove = blocks(remove_prompt)
    list = blocks(list_prompts)


class AsyncPrompts(AsyncGroup):
    """Templates with `{{name}}` slots."""

    add = awaits(add_prompt)
    get = awaits(get_prompt)
    render = awaits(render_prompt)
    remove = awaits(remove_prompt)
    list = awaits(list_prompts)
