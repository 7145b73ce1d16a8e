"""Reading a JSON-RPC message within limits. A call's arguments stay the text that was sent."""

import contextlib
import hashlib
import json
import re
from typing import Any

import msgspec

from toolcrib._formats import json_text
from toolcrib._formats.jsonrpc import INVALID_REQUEST, MAX_BATCH, PARSE_ERROR, Message
from toolcrib._formats.suggest import quote
from toolcrib._protocol.limits import MIB
from toolcrib_server.doors.mcp.errors import RpcError

_MAX_BATCH_VALUES = 100_000
_MAX_ID_CHARS = 256
_MAX_MEMBERS = 1000
_MAX_PARSED_CHARS = 2 * MIB

_OPENING = re.compile(r"[ \t\n\r]*\{[ \t\n\r]*(\})?")
_COLON = re.compile(r"[ \t\n\r]*:[ \t\n\r]*")
_AFTER_VALUE = re.compile(r"[ \t\n\r]*(?:(\})|,[ \t\n\r]*)")
_next_value = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode
"""Only finds where a value ends, so it converts no number."""


def members(text: str) -> dict[str, str]:
    """An object's members, each as the text that it was written with. Raises `JsonError`."""
    found: dict[str, str] = {}
    try:
        step = _OPENING.match(text)
        while step and not step[1] and len(found) < _MAX_MEMBERS:
            key, at = _next_value(text, step.end())
            if not (isinstance(key, str) and (colon := _COLON.match(text, at))):
                break
            if key in found:
                raise json_text.JsonError(f"the key {quote(key)} appears twice; keep one")
            _, at = _next_value(text, colon.end())
            found[json_text.check_unicode(key)] = text[colon.end() : at]
            step = _AFTER_VALUE.match(text, at)
        if step and step[1] and not text[step.end() :].strip(" \t\n\r"):
            return found
    except (json.JSONDecodeError, RecursionError):
        pass
    json_text.parse(text)  # It says best what is wrong.
    raise json_text.JsonError(f"it must be an object of up to {_MAX_MEMBERS:,} members")


def digest(arguments_json: str) -> str:
    with contextlib.suppress(json_text.JsonError):  # A client need not send them in the same order.
        arguments_json = json_text.canonical(json_text.parse_object(arguments_json))
    return hashlib.sha256(arguments_json.encode()).hexdigest()


def header_mismatch(arguments_json: str, schema_json: str, headers: dict[str, str]) -> Any:
    """The SDK's rejection, if an `Mcp-Param-*` header differs from its argument."""
    from mcp.shared.inbound import validate_mcp_param_headers  # Slow, and `decode` needs none.

    try:
        schema, arguments = map(json_text.parse_object, (schema_json, arguments_json))
    except json_text.JsonError:
        return None  # The pipeline refuses the call, and says why.
    return validate_mcp_param_headers(schema, arguments, headers)


def decode(body: bytes) -> Message | list[Message]:
    """A message, or a batch of them. Raises `RpcError`."""
    try:
        text = body.decode().removeprefix("\ufeff")
        if text.lstrip().startswith("["):
            return [_message(members(item)) for item in _items(text)]
        return _message(members(text))
    except UnicodeDecodeError:
        raise RpcError(PARSE_ERROR, "The message must be UTF-8.") from None
    except json_text.JsonError as error:
        raise RpcError(PARSE_ERROR, f"The message is not valid JSON: {error}.") from None


def _items(text: str) -> list[str]:
    """A batch's messages, each as the text that it was written with."""
    json_text.check_count(text, _MAX_BATCH_VALUES)
    try:
        items = [bytes(raw).decode() for raw in msgspec.json.decode(text, type=list[msgspec.Raw])]
    except (msgspec.DecodeError, RecursionError):
        raise json_text.JsonError("the batch is malformed") from None
    if not 0 < len(items) <= MAX_BATCH:
        raise RpcError(INVALID_REQUEST, f"A batch holds 1 to {MAX_BATCH} messages.")
    return items


def _message(parts: dict[str, str]) -> Message:
    params_json = parts.pop("params", "null")
    head = _parsed(parts)
    request_id, method = head.get("id"), head.get("method")
    if "id" in head and (type(request_id) not in (int, str) or len(parts["id"]) > _MAX_ID_CHARS):
        message = f"The id must be an integer or a string, of up to {_MAX_ID_CHARS} characters."
        raise RpcError(INVALID_REQUEST, message)
    if head.get("jsonrpc") == "2.0":
        if method is None and "id" in head and ("result" in head or "error" in head):
            result = head.get("result")
            return Message({"id": request_id, "result": result if isinstance(result, dict) else {}})
        if method and isinstance(method, str) and params_json.startswith(("{", "null")):
            given = {} if params_json == "null" else members(params_json)
            arguments = given.pop("arguments", "") if method == "tools/call" else ""
            body = {"id": request_id, "method": method, "params": _parsed(given)}
            return Message(body, arguments_json="" if arguments == "null" else arguments)
    message = 'A message needs "jsonrpc": "2.0" and a "method". Its "params" must be an object.'
    raise RpcError(INVALID_REQUEST, message)


def _parsed(parts: dict[str, str]) -> dict[str, Any]:
    if sum(map(len, parts.values())) > _MAX_PARSED_CHARS:
        message = "But for a tool's arguments, a message may take 2 MiB. Send less."
        raise RpcError(INVALID_REQUEST, message, status=413)
    json_text.check_count(",".join(parts.values()))
    return {key: json_text.parse(text) for key, text in parts.items()}
