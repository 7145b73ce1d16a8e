"""What a running tool has of the gateway."""

from dataclasses import dataclass
from typing import Any, Protocol

from toolcrib._protocol.models import EventKind


@dataclass(slots=True)
class CallFacts:
    """Who calls, and until when."""

    deadline: float
    """On the `time.monotonic` clock."""
    call_id: str = ""
    user_id: str = ""
    role: str = ""
    session_id: str = ""
    run_id: str = ""
    thread_id: str = ""
    resource_id: str = ""
    preview: bool = False
    approver: str = ""
    previewed_json: str = ""
    cancelled: bool = False


class CallLink(Protocol):
    """A call's way back to its caller."""

    def report(self, kind: EventKind, data_json: str) -> None:
        """Send an event without waiting. Safe from any thread."""

    async def send_chunk(self, data_json: str) -> None:
        """Send a chunk, waiting while the reader is behind."""

    async def ask(self, method: str, params_json: str) -> Any:
        """Ask the gateway for something on the caller's behalf. Raises `ToolError`."""
