"""Users, connections, approvals and the audit log. Times are seconds since the epoch."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from toolcrib._formats import json_text


@dataclass(frozen=True, kw_only=True)
class Approval:
    """One user's request to make one call."""

    id: str
    status: str
    """`pending`, `approved`, `denied`, `used` or `expired`."""
    user: str
    tool: str
    arguments_json: str = field(repr=False)
    """Empty in a list, if they take more than 64 KiB."""
    run_id: str
    session_id: str
    created_at: float
    expires_at: float
    decided_by: str
    reason: str
    can_approve: bool

    preview_json: str = field(default="", repr=False)
    preview_error: str = ""
    """Why the preview failed, if it did."""
    can_preview: bool = False
    """Whether you may ask for a preview now."""
    for_session: bool = False
    """It allows its tool for the rest of its session. Denying it ends that."""

    @cached_property
    def preview(self) -> Any:
        """What the call would do, or `None`. Only somebody who may approve it sees one."""
        return json_text.loads(self.preview_json or "null")

    @cached_property
    def arguments(self) -> dict[str, Any] | None:
        return json_text.loads(self.arguments_json) if self.arguments_json else None


@dataclass(frozen=True, kw_only=True)
class Elicitation:
    """A question that a running tool waits on."""

    id: str
    tool: str
    message: str
    schema_json: str = field(repr=False)

    @cached_property
    def schema(self) -> dict[str, Any] | None:
        """The form's JSON Schema, or None for a yes or no."""
        return json_text.loads(self.schema_json) if self.schema_json else None


@dataclass(frozen=True, kw_only=True)
class Run:
    """One user's calls that share a run id."""

    id: str
    user: str
    started_at: float
    last_at: float
    calls: int
    failures: int
    """A call that was stopped for approval is none."""
    tool: str = ""
    """The one that was called last, not counting inner calls."""


@dataclass(frozen=True, kw_only=True)
class AuditEntry:
    """One row of the audit log. docs/reference/audit.md describes the fields."""

    id: int
    at: float
    kind: str
    user: str
    actor: str
    role: str
    subject: str
    arguments: str
    outcome: str
    detail: str
    duration_ms: float
    run_id: str
    session_id: str
    call_id: str
    approval_id: str
    approver: str
    outcome_unknown: bool
    replayed: bool
    rule: str = ""
    """The rule that allowed, denied or asked about the call, if one did."""
    result: str = ""
    """What a write came to, in brief."""
    parent_call_id: str = ""
    """The call whose tool made this one, if a tool did."""


@dataclass(frozen=True, kw_only=True)
class UserInfo:
    name: str
    role: str
    """Empty if it comes from the user's backend or identity provider."""
    origin: str
    """`local`, the backend's name, or the identity provider's URL."""
    created_at: float


@dataclass(frozen=True, kw_only=True)
class KeyInfo:
    id: str
    user: str
    created_at: float
    expires_at: float
    """Zero if never."""


@dataclass(frozen=True, kw_only=True)
class ConnectionInfo:
    """A provider, and how one user stands with it."""

    provider: str
    kind: str
    """`oauth` or `api_key`."""
    status: str
    """`connected`, `not_connected`, or `expired` if the user must connect again."""
    scopes: list[str]
    connected_at: float


@dataclass(frozen=True, kw_only=True)
class ConnectionLink:
    """Where a user gives their consent. It works once."""

    id: str
    url: str = field(repr=False)
    expires_at: float


@dataclass(frozen=True, kw_only=True)
class DisconnectResult:
    removed: bool
    """Whether there was a connection."""
    revoked: bool
    """Whether the provider confirmed that it revoked the grant."""
    warning: str
    """Why an OAuth grant may still be valid at the provider, if it may."""
