"""JSON-RPC messages that keep the text they came with."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from toolcrib._formats import json_text
from toolcrib._protocol.limits import MIB

MAX_BYTES = 64 * MIB
"""A result of 16 MiB travels twice in one message: as structured content, and escaped as text."""

PARSE_ERROR, INVALID_REQUEST, INTERNAL_ERROR = -32700, -32600, -32603
CANCELLED = "notifications/cancelled"

_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_LINE_BREAKS_TO_SPACES = bytes.maketrans(b"\r\n", b"  ")

Id = str | int


class Malformed(Exception):
    """Text that is no JSON-RPC message."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def member(value: Any, *path: str) -> Any:
    """What nested objects hold at a path, or None. Any of them may be missing or no object."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def as_id(value: Any) -> Id | None:
    return value if type(value) in (str, int) else None


@dataclass(frozen=True)
class Message:
    text: bytes
    """On one line."""
    body: dict[str, Any]

    @classmethod
    def read(cls, text: bytes) -> Self:
        """Raises `Malformed`."""
        text = text.removeprefix(b"\xef\xbb\xbf").strip()
        try:
            body = json_text.loads(text.decode())
        except (ValueError, RecursionError):
            raise Malformed(PARSE_ERROR, "The message is not JSON in UTF-8.") from None
        if not isinstance(body, dict):
            raise Malformed(INVALID_REQUEST, "Send one JSON object a line, and no batches.")
        # Valid JSON has line breaks only between its tokens.
        message = cls(text.translate(_LINE_BREAKS_TO_SPACES), body)
        if message.method and "id" in body and message.id is None:
            raise Malformed(INVALID_REQUEST, "A request's id must be a string or an integer.")
        if not (message.method or "result" in body or "error" in body):
            raise Malformed(INVALID_REQUEST, "The message has no method, result or error.")
        return message

    @classmethod
    def of(cls, **members: Any) -> Self:
        body = {"jsonrpc": "2.0", **members}
        try:
            return cls(json_text.dumps(body).encode(), body)
        except json_text.JsonError:  # Half of a surrogate pair, which only an escape can hold.
            return cls(json.dumps(body).encode(), body)

    @classmethod
    def error(cls, request_id: Id | None, reason: str, code: int = INTERNAL_ERROR) -> Self:
        return cls.of(id=request_id, error={"code": code, "message": reason})

    def replace(self, **members: Any) -> Self:
        return self.of(**(self.body | members))

    @cached_property
    def id(self) -> Id | None:
        return as_id(self.body.get("id"))

    @cached_property
    def method(self) -> str:
        """Empty for a response."""
        return method if isinstance(method := self.body.get("method"), str) else ""

    @property
    def is_request(self) -> bool:
        return bool(self.method) and self.id is not None

    @property
    def revision(self) -> str:
        """The revision that a stateless request names. Empty for one that follows `initialize`."""
        named = self.param("_meta", _VERSION_KEY)
        return named if isinstance(named, str) and self.method != "initialize" else ""

    def param(self, *path: str) -> Any:
        return member(self.body, "params", *path)
