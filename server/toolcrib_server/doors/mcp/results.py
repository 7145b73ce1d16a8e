"""A call's result as MCP has it. The tool's JSON goes into the message as the text that it is."""

import base64
from typing import Any
from urllib.parse import quote

import orjson
from mcp_types.version import is_version_at_least

from toolcrib import Content, ToolDefinition, ToolResult
from toolcrib._formats import json_text
from toolcrib._formats.schema import SchemaError, validator_for
from toolcrib_server.doors.mcp.definitions import WRAPPER, OutputSchema, output_schema
from toolcrib_server.doors.mcp.exchange import Result

_META_KEY = "toolcrib/call"
_FACTS = ("call_id", "error_code", "retryable", "outcome_unknown", "approval_id", "replayed")
_TEXT_TYPES = ("json", "xml", "yaml", "toml", "sql", "javascript")
_UNFIT = (
    "The call completed, so do not repeat it. Its output does not fit the tool's output schema."
)


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def render(result: ToolResult, tool: ToolDefinition | None, version: str) -> Result:
    """`tool` is given if the client knows its output schema."""
    schema = output_schema(tool.output_schema_json, tool.streaming) if tool else None
    data = result.data_json.strip()
    is_json = bool(data) and _is_json(data)
    structured = _structured(data, schema) if is_json else ""
    # The worker has checked the rest. Clients throw on what does not fit, and show none of it.
    if structured and schema and (result.warnings or not result.success):
        structured = structured if _fits(structured, schema) else ""
    unfit = result.success and schema is not None and not structured

    texts = [_UNFIT] if unfit else []
    if not result.success:
        texts.append(f"{result.error_code}: {result.error}")
    if data:
        texts.append(orjson.loads(data) if is_json and data.startswith('"') else data)
    rendered: Result = {
        "content": [
            *map(text_block, texts),
            *(_block(content, version) for content in result.content),
            *(text_block(f"Warning: {warning}") for warning in result.warnings),
        ],
        "isError": unfit or not result.success,
        "_meta": {_META_KEY: {name: value for name in _FACTS if (value := getattr(result, name))}},
    }
    if structured:
        rendered["structuredContent"] = orjson.Fragment(structured)
    return rendered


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
    if media_type.startswith("text/") or media_type.endswith(_TEXT_TYPES):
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
