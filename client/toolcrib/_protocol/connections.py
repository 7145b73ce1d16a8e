"""The values of `crib.connections`. Times are seconds since the epoch."""

from dataclasses import dataclass, field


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
