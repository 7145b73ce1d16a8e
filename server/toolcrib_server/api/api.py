"""All that a door may use."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from toolcrib_server.api.authentication import Authenticator
from toolcrib_server.api.overview import Overview
from toolcrib_server.api.readiness import Readiness
from toolcrib_server.approvals.inbox import Inbox
from toolcrib_server.approvals.questions import Questions
from toolcrib_server.catalog.view import Views
from toolcrib_server.library.library import Library
from toolcrib_server.pipeline.pipeline import Pipeline
from toolcrib_server.settings.model import Settings
from toolcrib_server.sharing.shares import Shares
from toolcrib_server.store.sealing import Sealer
from toolcrib_server.vault.vault import Vault

Operation = Callable[..., Awaitable[Any]]
"""Takes the caller and its RPC's request message, and returns the response message."""


@dataclass(frozen=True)
class Api:
    settings: Settings
    auth: Authenticator
    shares: Shares
    readiness: Readiness
    operations: Sequence[object]
    """Each RPC that is not a call is the method of its name, in snake case, of one of these."""
    pipeline: Pipeline
    overview: Overview
    render_metrics: Callable[[str], Awaitable[tuple[bytes, str]]]
    """From an `Accept` header to a body and its content type."""

    # MCP and OAuth have messages of their own, and use these directly.
    views: Views
    library: Library
    inbox: Inbox
    questions: Questions
    vault: Vault
    sealer: Sealer

    def operation(self, rpc_name: str, *also_in: object) -> Operation:
        name = re.sub("(?<!^)(?=[A-Z])", "_", rpc_name).lower()
        (method,) = (getattr(p, name) for p in (*self.operations, *also_in) if hasattr(p, name))
        return cast(Operation, method)
