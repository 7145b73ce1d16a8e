"""What a transport to an MCP server does, and the ways that a request can fail."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from toolcrib_worker import Context, ToolError
from toolcrib_worker._formats import Message, member, text_at
from toolcrib_worker.toolkits.sources._reading import read_json
from toolcrib_worker.toolkits.sources._settings import MIB

MAX_MESSAGE_BYTES = 32 * MIB

_METHOD_NOT_FOUND, _INVALID_PARAMS = -32601, -32602


def read_messages(raw: bytes | bytearray) -> list[Message]:
    """Empty if it is not JSON-RPC, and several for a batch of the revision 2025-03-26."""
    value = read_json(raw.decode("utf-8-sig", errors="replace"))
    return [
        Message(body, len(raw))
        for body in (value if isinstance(value, list) else [value])
        if isinstance(body, dict) and _is_message(body)
    ]


def _is_message(body: dict[str, Any]) -> bool:
    answers = "id" in body and ("result" in body or "error" in body)
    return answers or ("jsonrpc" in body and bool(text_at(body, "method")))


class NotTaken(ToolError):
    """The request certainly did not run."""


class Unreachable(NotTaken):
    """There is no server to talk to."""


class Unauthorized(NotTaken):
    """The server wants credentials, or other ones."""

    offers_oauth = False


class Stale(NotTaken):
    """The process or the session has gone, and a new one would take the request."""

    def __init__(self, message: str) -> None:
        super().__init__(message, retryable=True)


class Unanswered(ToolError):
    """The request may have run."""

    def __init__(self, message: str, code: str = "TOOL_ERROR") -> None:
        super().__init__(message, code=code, retryable=code != "TOO_LARGE")


class Refused(ToolError):
    """The server answered with a JSON-RPC error."""

    def __init__(self, error: Any) -> None:
        number, reason = member(error, "code"), text_at(error, "message") or "no reason"
        super().__init__(
            f"The MCP server answered with the error {number}: {reason}",
            code="INVALID_ARGUMENTS" if number == _INVALID_PARAMS else "TOOL_ERROR",
            data=member(error, "data"),
        )
        self.no_method = number == _METHOD_NOT_FOUND


def too_large() -> Unanswered:
    limit = f"{MAX_MESSAGE_BYTES // MIB} MiB"
    return Unanswered(f"The MCP server's answer is past {limit}. Ask for less.", "TOO_LARGE")


Receive = Callable[[Message], None]


class Transport(Protocol):
    """One process, or one HTTP session. It is made with the receiver of what has no request."""

    is_remote: bool
    revision: str
    """Set once the handshake has settled it."""

    async def ask(
        self, request: Message, ctx: Context | None, headers: Mapping[str, str], receive: Receive
    ) -> Message:
        """The response. `receive` gets what surely comes of this request. Raises `ToolError`."""

    async def tell(self, message: Message, ctx: Context | None) -> None:
        """Send a notification or a response. Raises `ToolError`."""

    async def listen(self, on_open: Callable[[], None]) -> None:
        """Receive what the server says unasked, until it stops. Raises `ToolError`."""

    def explain(self, text: str, *, starting: bool = False) -> str:
        """An error's text, fit to be shown, with any remedy that the transport knows."""

    def scrub(self, text: str) -> str:
        """Without the credentials that the transport has sent."""

    async def close(self) -> None: ...
