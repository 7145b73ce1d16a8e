"""The JSON-RPC message of the MCP door, the bridge and MCP sources. Numbers keep their digits."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from toolcrib._formats import json_text
from toolcrib._protocol.limits import MIB

MAX_BYTES = 64 * MIB
"""A result of 16 MiB travels twice in one message: as structured content, and escaped as text."""

MAX_BATCH = 100
"""Messages in a batch, which only the revision 2025-03-26 has."""

PARSE_ERROR, INVALID_REQUEST, INTERNAL_ERROR = -32700, -32600, -32603
CANCELLED = "notifications/cancelled"

_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_LINE_BREAKS_TO_SPACES = bytes.maketrans(b"\r\n", b"  ")

RequestId = str | int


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


def text_at(value: Any, *path: str) -> str:
    return found if isinstance(found := member(value, *path), str) else ""


def as_id(value: Any) -> RequestId | None:
    return value if type(value) in (str, int) else None


@dataclass(slots=True)
class Message:
    """A request, a notification (no `id`), or a response (no `method`)."""

    body: dict[str, Any]
    size: int = 0
    """The bytes that it came in, for a reader that limits them."""
    arguments_json: str = field(default="", repr=False)
    """A call's arguments as they were sent, where the reader left them out of `body`."""
    _line: bytes = field(default=b"", repr=False)

    @classmethod
    def read(cls, text: bytes) -> Self:
        """Read a message to pass on, keeping its text. Raises `Malformed`."""
        text = text.removeprefix(b"\xef\xbb\xbf").strip()
        try:
            body = json_text.loads(text.decode())
        except (ValueError, RecursionError):
            raise Malformed(PARSE_ERROR, "The message is not JSON in UTF-8.") from None
        # Valid JSON has line breaks only between its tokens.
        return cls._checked(body, text.translate(_LINE_BREAKS_TO_SPACES))

    @classmethod
    def read_batch(cls, text: bytes) -> list[Self]:
        """Raises `Malformed`."""
        try:
            bodies = json_text.loads(text.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            raise Malformed(PARSE_ERROR, "The batch is not JSON in UTF-8.") from None
        if not 0 < len(bodies) <= MAX_BATCH:
            raise Malformed(INVALID_REQUEST, f"A batch holds 1 to {MAX_BATCH} messages.")
        return [cls._checked(body, b"") for body in bodies]

    @classmethod
    def _checked(cls, body: Any, line: bytes) -> Self:
        if not isinstance(body, dict):
            raise Malformed(INVALID_REQUEST, "A message must be a JSON object.")
        message = cls(body, _line=line)
        if message.method and "id" in body and message.id is None:
            raise Malformed(INVALID_REQUEST, "A request's id must be a string or an integer.")
        if not (message.method or "result" in body or "error" in body):
            raise Malformed(INVALID_REQUEST, "The message has no method, result or error.")
        return message

    @classmethod
    def of(cls, **members: Any) -> Self:
        return cls({"jsonrpc": "2.0", **members})

    @classmethod
    def error(cls, request_id: RequestId | None, reason: str, code: int = INTERNAL_ERROR) -> Self:
        return cls.of(id=request_id, error={"code": code, "message": reason})

    def replace(self, **members: Any) -> Self:
        return self.of(**(self.body | members))

    def encode(self) -> bytes:
        """Its text, on one line."""
        if not self._line:
            try:
                self._line = json_text.dumps(self.body).encode()
            except json_text.JsonError:  # Half of a surrogate pair, which only an escape can hold.
                self._line = json.dumps(self.body).encode()
        return self._line

    @property
    def id(self) -> RequestId | None:
        return as_id(self.body.get("id"))

    @property
    def method(self) -> str:
        """Empty for a response."""
        return text_at(self.body, "method")

    @property
    def params(self) -> dict[str, Any]:
        return params if isinstance(params := self.body.get("params"), dict) else {}

    @property
    def result(self) -> Any:
        return self.body.get("result")

    @property
    def is_request(self) -> bool:
        return bool(self.method) and self.id is not None

    @property
    def revision(self) -> str:
        """The revision that a stateless request names. Empty for one that follows `initialize`."""
        return "" if self.method == "initialize" else text_at(self.params, "_meta", _VERSION_KEY)

    def param(self, *path: str) -> Any:
        return member(self.body, "params", *path)
