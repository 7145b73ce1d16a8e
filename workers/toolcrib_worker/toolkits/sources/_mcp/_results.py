"""From a server's result to a tool's."""

import contextlib
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from toolcrib_worker import Audio, File, Image, Link, Output, Text, ToolError, from_json, to_json
from toolcrib_worker._formats import Content, Message, member, text_at
from toolcrib_worker.toolkits.sources._reading import read_base64

_OF_THE_PROTOCOL = "io.modelcontextprotocol/"


def output_of(
    result: Any, note: str, explain: Callable[[str], str], scrub: Callable[[Any], Any]
) -> Output:
    """Raises `ToolError` for an error result, with all that came with it."""
    data, blocks = member(result, "structuredContent"), member(result, "content") or []
    content = list(map(content_of, blocks if isinstance(blocks, list) else [blocks]))
    notes = [Text(note)] if note else []
    meta = found if isinstance(found := member(result, "_meta"), dict) else {}
    meta = {key: value for key, value in meta.items() if not key.startswith(_OF_THE_PROTOCOL)}
    if member(result, "isError"):
        said = "\n".join(each.text for each in content if each.kind == "text").strip()
        message = "\n".join(filter(None, [explain(said) or "The tool gave no reason.", note]))
        others = [each for each in content if each.kind != "text"]
        raise ToolError(message, data=scrub(data), content=others, meta=scrub(meta))
    if data is not None:
        # Servers repeat the data as text for old clients, and a model would pay for it twice.
        content = [each for each in content if not (each.kind == "text" and _is(data, each.text))]
    return Output(data, [*content, *notes], meta)


def check_size(response: Message, limit: int, *, changes_nothing: bool) -> Output | None:
    """What stands in for a result that is too large, if it is. Raises `ToolError`."""
    if response.size <= limit:
        return None
    reason = f"The result has {response.size:,} bytes, and max_response_bytes is {limit:,}."
    if changes_nothing or member(response.result, "isError"):
        raise ToolError(f"{reason} Ask for less at a time.", code="TOO_LARGE")
    # Failing a write that has happened would invite the caller to repeat it.
    return Output(content=[Text(f"The call completed, so do not repeat it. {reason}")])


def _is(data: Any, text: str) -> bool:
    with contextlib.suppress(ValueError):
        return text.lstrip().startswith(("{", "[")) and to_json(from_json(text)) == to_json(data)
    return False


def content_of(block: Any) -> Content:
    content, annotations = _unannotated(block), member(block, "annotations")
    if not (annotations and isinstance(annotations, dict)):
        return content
    fields: dict[str, Any] = vars(content) | {"annotations_json": to_json(annotations)}
    return Content(**fields)


def _unannotated(block: Any) -> Content:
    mime_type = text_at(block, "mimeType")
    with contextlib.suppress(LookupError, TypeError, ValueError):
        match block["type"]:
            case "text" if isinstance(block["text"], str):
                return Text(block["text"])
            case "image":
                return Image(_bytes(block["data"]), mime_type or "image/png")
            case "audio":
                return Audio(_bytes(block["data"]), mime_type or "audio/wav")
            case "resource_link" if uri := text_at(block, "uri"):
                name, about = text_at(block, "name"), text_at(block, "description")
                return Link(uri, name, description=about, mime_type=mime_type)
            case "resource":
                return _file(block["resource"])
    return Text(block if isinstance(block, str) else to_json(block))  # Unknown, but not lost.


def _file(resource: Any) -> File:
    uri, text = text_at(resource, "uri"), member(resource, "text")
    name = unquote(uri.partition("?")[0]).rstrip("/").rpartition("/")[2] or "resource"
    data = text if isinstance(text, str) else _bytes(resource["blob"])
    return File(data, name, text_at(resource, "mimeType"), uri=uri)


def _bytes(encoded: Any) -> bytes:
    if not isinstance(encoded, str):
        raise TypeError
    return read_base64(encoded)
