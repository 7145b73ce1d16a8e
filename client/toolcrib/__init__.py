"""The Toolcrib client. The names listed here are the public ones."""

from importlib import import_module
from typing import TYPE_CHECKING

from toolcrib._process.tls import Tls
from toolcrib._protocol.errors import (
    AuthenticationError,
    InvalidRequestError,
    LimitError,
    NotFoundError,
    PermissionDeniedError,
    SessionExpiredError,
    ToolCallError,
    ToolcribError,
    UnavailableError,
)
from toolcrib._protocol.library import Prompt, PromptInfo, Resource, ResourceInfo, ResourceMatch
from toolcrib._protocol.models import (
    ConfigurationInfo,
    ConfigureResult,
    Content,
    ErrorCode,
    HostInfo,
    HostTokenInfo,
    Parameter,
    PluginInfo,
    Problem,
    RestoreResult,
    ToolDefinition,
    ToolEvent,
    ToolkitDefinition,
    ToolResult,
    WorkerInfo,
)
from toolcrib._protocol.oversight import (
    Approval,
    AuditEntry,
    ConnectionInfo,
    ConnectionLink,
    DisconnectResult,
    Elicitation,
    KeyInfo,
    Run,
    UserInfo,
)

if TYPE_CHECKING:
    from toolcrib._client.aio.client import AsyncClient, AsyncSession
    from toolcrib._client.aio.tools import AsyncToolStream
    from toolcrib._client.blocking.client import Client, Session
    from toolcrib._client.blocking.tools import ToolStream
else:
    # The clients bring gRPC, which a plugin's import or `toolcrib --help` should not wait for.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        shell = "aio" if name.startswith("Async") else "blocking"
        part = "tools" if name.endswith("ToolStream") else "client"
        return getattr(import_module(f"toolcrib._client.{shell}.{part}"), name)

    def __dir__():
        return __all__


__all__ = [
    "Approval",
    "AsyncClient",
    "AsyncSession",
    "AsyncToolStream",
    "AuditEntry",
    "AuthenticationError",
    "Client",
    "ConfigurationInfo",
    "ConfigureResult",
    "ConnectionInfo",
    "ConnectionLink",
    "Content",
    "DisconnectResult",
    "Elicitation",
    "ErrorCode",
    "HostInfo",
    "HostTokenInfo",
    "InvalidRequestError",
    "KeyInfo",
    "LimitError",
    "NotFoundError",
    "Parameter",
    "PermissionDeniedError",
    "PluginInfo",
    "Problem",
    "Prompt",
    "PromptInfo",
    "Resource",
    "ResourceInfo",
    "ResourceMatch",
    "RestoreResult",
    "Run",
    "Session",
    "SessionExpiredError",
    "Tls",
    "ToolCallError",
    "ToolDefinition",
    "ToolEvent",
    "ToolResult",
    "ToolStream",
    "ToolcribError",
    "ToolkitDefinition",
    "UnavailableError",
    "UserInfo",
    "WorkerInfo",
]
