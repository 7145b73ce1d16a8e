"""A call's result over MCP. Unless it is cut, the tool's JSON goes in as the text that it is."""

import base64
import contextlib
import re
from typing import Any
from urllib.parse import quote

import orjson
from mcp_types import Annotations
from mcp_types.version import is_version_at_least
from pydantic import ValidationError

from toolcrib import Content, ToolDefinition, ToolResult
from toolcrib._formats import json_text
from toolcrib._formats.excerpts import Excerpt, excerpt, few_notes
from toolcrib._formats.schema import SchemaError, validator_for
from toolcrib._schemas import repairs
from toolcrib_server.doors.mcp.definitions import WRAPPER, OutputSchema, output_schema
from toolcrib_server.doors.mcp.exchange import Result
from toolcrib_server.sharing.processes import ProcessPool

_META_KEY = "toolcrib/call"
_RESERVED_META = re.compile(r"(?:toolcrib|\w+\.(?:modelcontextprotocol|mcp)(?:\.[^/]*)?)/")
_MAX_META_CHARS = 256 * 1024
_MAX_ANNOTATIONS_CHARS = 1024
_FACTS = ("call_id", "error_code", "retryable", "outcome_unknown", "approval_id", "replayed")
_TEXT_TYPES = ("json", "xml", "yaml", "toml", "sql", "javascript")
_UNFIT = (
    "The call completed, so do not repeat it. Its output does not fit the tool's output schema."
)


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


async def render(
    result: ToolResult,
    tool: ToolDefinition | None,
    version: str,
    max_chars: int,
    processes: ProcessPool,
) -> Result:
    """`tool` is given if the client knows its output schema."""
    schema = output_schema(tool.output_schema_json, tool.streaming) if tool else None
    blocks = [] if result.success else [text_block(f"{result.error_code}: {result.error}")]
    data_at = len(blocks)
    blocks += [_block(content, version) | _annotations(content) for content in result.content]
    holders = [h for block in blocks if "text" in (h := block.get("resource", block))]
    # The worker has checked the rest. Clients throw on what does not fit, and show none of it.
    unchecked = bool(result.warnings) or not result.success
    shown = await processes.read(
        _shown, result.data_json.strip(), [h["text"] for h in holders], schema, unchecked, max_chars
    )
    for holder, text in zip(holders, shown.texts, strict=True):
        holder["text"] = text
    if shown.data_text:
        blocks.insert(data_at, text_block(shown.data_text))
    if unfit := result.success and schema is not None and not shown.data_json:
        blocks.insert(0, text_block(_UNFIT))
    notes = [shown.note, *few_notes([f"Warning: {warning}" for warning in result.warnings])]
    rendered = _result(result, [*blocks, *map(text_block, filter(None, notes))], shown.data_json)
    return rendered | {"isError": True} if unfit else rendered


def render_whole(result: ToolResult) -> Result:
    """For the gateway's own: a refusal, or an object."""
    text = result.data_json if result.success else f"{result.error_code}: {result.error}"
    return _result(result, [text_block(text)], result.data_json)


def _result(result: ToolResult, blocks: list[dict[str, Any]], structured: str) -> Result:
    rendered: Result = {
        "content": blocks,
        "isError": not result.success,
        "_meta": {_META_KEY: {name: value for name in _FACTS if (value := getattr(result, name))}},
    }
    for key, value in _small_object(result.meta_json).items():
        if not _RESERVED_META.match(key):
            rendered["_meta"][key] = orjson.Fragment(json_text.dumps(value))
    if structured:
        rendered["structuredContent"] = orjson.Fragment(structured)
    return rendered


def _small_object(text: str) -> dict[str, Any]:
    """Empty unless it is one."""
    try:
        return json_text.parse_object(json_text.check_count(text[:_MAX_META_CHARS]))
    except json_text.JsonError:
        return {}


def _annotations(content: Content) -> dict[str, Any]:
    if given := _small_object(content.annotations_json[:_MAX_ANNOTATIONS_CHARS]):
        with contextlib.suppress(ValidationError):  # A client would refuse the whole result.
            valid = Annotations.model_validate(given)
            return {"annotations": valid.model_dump(mode="json", by_alias=True, exclude_none=True)}
    return {}


def _shown(
    data: str, texts: list[str], schema: OutputSchema | None, unchecked: bool, max_chars: int
) -> Excerpt:
    """Its `data_json` is the structured content, if there can be any."""
    if not (data and _is_json(data)):
        shown = excerpt("", [data, *texts], max_chars, twice=False)
        return shown._replace(data_text=shown.texts[0], texts=shown.texts[1:])
    shown = excerpt(data, texts, max_chars, twice=True)
    if not shown.data_json:
        return shown
    structured = _structured(shown.data_json, schema)
    if schema and (unchecked or shown.note) and not _fits(structured, schema):
        structured = repairs.repair(structured, schema.text, all_nulls=True)
        structured = structured if _fits(structured, schema) else ""
    return shown._replace(data_json=structured)


def _is_json(text: str) -> bool:
    """A worker that sent anything else could forge the rest of the message, or further ones."""
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        try:
            json_text.parse(text)  # orjson refuses 1e400.
        except json_text.JsonError:
            return False
    return True


def _structured(data: str, schema: OutputSchema | None) -> str:
    # In JSON a line break can only be spacing, and in a stream it would end the event.
    data = data.replace("\n", " ").replace("\r", " ")
    wraps = schema.wraps if schema else not data.startswith("{")
    return f'{{"{WRAPPER}":{data}}}' if wraps else data


def _fits(structured: str, schema: OutputSchema) -> bool:
    try:
        return not validator_for(schema.text).problems(json_text.parse(structured, decimals=True))
    except (SchemaError, json_text.JsonError):
        return False


def _block(content: Content, version: str) -> dict[str, Any]:
    kind, mime_type = content.kind, content.mime_type
    if kind == "text":
        return text_block(content.text)
    if kind == "link":
        if not is_version_at_least(version, "2025-06-18"):
            return text_block("\n".join(filter(None, [content.name, content.uri, content.text])))
        about = {"description": content.text, "mimeType": mime_type}
        link = {"type": "resource_link", "uri": content.uri, "name": content.name or content.uri}
        return link | {key: value for key, value in about.items() if value}
    if kind == "image" or (kind == "audio" and is_version_at_least(version, "2025-03-26")):
        data = base64.b64encode(content.data).decode()
        return {"type": kind, "data": data, "mimeType": mime_type}
    uri = content.uri or f"toolcrib://files/{quote(content.name or kind)}"
    return {"type": "resource", "resource": contents(uri, mime_type, _text_or_bytes(content))}


def _text_or_bytes(file: Content) -> str | bytes:
    media_type = file.mime_type.partition(";")[0].strip().lower()
    if file.is_text or media_type.startswith("text/") or media_type.endswith(_TEXT_TYPES):
        try:
            return file.data.decode()
        except UnicodeDecodeError:
            pass
    return file.data


def contents(uri: str, mime_type: str, data: str | bytes) -> dict[str, str]:
    about = {"uri": uri, "mimeType": mime_type or "application/octet-stream"}
    if isinstance(data, str):
        return about | {"text": data}
    return about | {"blob": base64.b64encode(data).decode()}
