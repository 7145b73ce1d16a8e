"""Resources and prompts to protobuf and back."""

from collections.abc import Mapping
from typing import Any

from toolcrib._formats import json_text
from toolcrib._formats.suggest import quote
from toolcrib._protocol.errors import InvalidRequestError
from toolcrib._protocol.library import (
    Prompt,
    PromptInfo,
    Resource,
    ResourceInfo,
    ResourceMatch,
)
from toolcrib._protocol.models import Scope
from toolcrib._protocol.wire import SCOPE_RULE, SCOPES, encode_scope
from toolcrib.v1 import library_pb2 as pb
from toolcrib.v1 import types_pb2


def decode_scope(code: "types_pb2.Scope.ValueType") -> Scope | None:
    if code and code not in SCOPES.word:
        raise InvalidRequestError(f"{SCOPE_RULE}.")
    return SCOPES.word.get(code)


def encode_object(value: Mapping[str, Any], what: str) -> str:
    try:
        return json_text.dumps(value) if value else ""
    except json_text.JsonError as error:
        raise InvalidRequestError(f"{what} must be a JSON object: {error}.") from None


def decode_object(text: str, what: str, limit: int = json_text.MAX_VALUES) -> dict[str, Any]:
    try:
        return json_text.parse_object(json_text.check_count(text, limit)) if text else {}
    except json_text.JsonError as error:
        raise InvalidRequestError(f"{what} must be a JSON object: {error}.") from None


def _encode_shared(item: ResourceInfo | PromptInfo) -> dict[str, Any]:
    return {
        "name": item.name,
        "description": item.description,
        "metadata_json": encode_object(item.metadata, "Metadata"),
        "scope": encode_scope(item.scope),
        "updated_at": item.updated_at,
    }


def _decode_shared(message: pb.Resource | pb.Prompt) -> dict[str, Any]:
    return {
        "name": message.name,
        "description": message.description,
        "metadata": decode_object(message.metadata_json, "Metadata"),
        "scope": decode_scope(message.scope) or "user",
        "updated_at": message.updated_at,
    }


def encode_resource(item: ResourceInfo) -> pb.Resource:
    message = pb.Resource(
        **_encode_shared(item), mime_type=item.mime_type, size=item.size, binary=item.binary
    )
    if isinstance(item, Resource):
        if isinstance(item.content, str):
            message.text = item.content
        elif isinstance(item.content, bytes | bytearray | memoryview):
            message.data = bytes(item.content)
        else:
            raise InvalidRequestError(f"The content of {quote(item.name)} must be str or bytes.")
    return message


def decode_resource_info(message: pb.Resource) -> ResourceInfo:
    return ResourceInfo(
        **_decode_shared(message),
        mime_type=message.mime_type,
        size=message.size,
        binary=message.binary,
    )


def decode_resource(message: pb.Resource) -> Resource:
    if (which := message.WhichOneof("content")) is None:
        raise InvalidRequestError(f"The resource {quote(message.name)} needs `text` or `data`.")
    return Resource(**vars(decode_resource_info(message)), content=getattr(message, which))


def encode_match(match: ResourceMatch) -> pb.ResourceMatch:
    return pb.ResourceMatch(resource=encode_resource(match), excerpt=match.excerpt)


def decode_match(message: pb.ResourceMatch) -> ResourceMatch:
    return ResourceMatch(**vars(decode_resource_info(message.resource)), excerpt=message.excerpt)


def encode_prompt(item: PromptInfo) -> pb.Prompt:
    template = item.template if isinstance(item, Prompt) else ""
    return pb.Prompt(**_encode_shared(item), slots=item.slots, template=template)


def decode_prompt_info(message: pb.Prompt) -> PromptInfo:
    return PromptInfo(**_decode_shared(message), slots=message.slots[:])


def decode_prompt(message: pb.Prompt) -> Prompt:
    return Prompt(**vars(decode_prompt_info(message)), template=message.template)
