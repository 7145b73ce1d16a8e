"""What operations share: the channel to a gateway, what is known of it, and their scope."""

from collections.abc import Callable
from typing import Any

import grpc

from toolcrib._client.endpoint import Locator
from toolcrib._process.pem import ClientFiles
from toolcrib._process.tls import SCHEME, Tls, remedy_for
from toolcrib._protocol import status
from toolcrib._protocol.channel import channel_options
from toolcrib._protocol.errors import InvalidRequestError, ToolcribError, UnavailableError
from toolcrib._protocol.models import ToolkitDefinition
from toolcrib._protocol.oversight import Approval, Elicitation
from toolcrib._protocol.worker import bearer

ApprovalHandler = Callable[[Approval], Any]
"""Returns True, False, or "session" to allow the tool for the rest of the session."""

ElicitHandler = Callable[[Elicitation], Any]
"""Returns the form's values, True for yes, False to decline, or None to cancel."""

_NO_CONNECTION = ("failed to connect to all addresses", "errors resolving", "DNS resolution failed")
"""How gRPC begins the status of an RPC that it had nowhere to send. It has no code for that. Should
the wording change, such a call counts as possibly sent, which is the safe mistake."""


class Link:
    """What a client and its sessions know about their gateway."""

    def __init__(
        self,
        locator: Locator,
        reconnect_timeout: float,
        on_approval: ApprovalHandler | None,
        on_elicit: ElicitHandler | None,
    ) -> None:
        self._locator = locator
        self.tls = locator.tls
        self.on_approval = on_approval
        self.on_elicit = on_elicit
        self.reconnect_timeout = reconnect_timeout
        self.address = ""
        self.metadata: tuple[tuple[str, str], ...] = ()
        self.reached = False
        """Whether the gateway ever answered. Only then is it worth waiting for it to come back."""
        self.closed = False
        self.toolkits: dict[str, ToolkitDefinition] = {}
        """The toolkits last seen, by name and by alias."""

    def locate(self) -> str:
        """Find the gateway and the key, and return the address."""
        endpoint = self._locator.locate()
        self.address = endpoint.address
        self.metadata = bearer(endpoint.key)
        return self.address

    def may_resend(self, error: grpc.RpcError) -> bool:
        return self.reached and self.reconnect_timeout > 0 and never_sent(error)

    def explain(self, error: grpc.RpcError) -> ToolcribError:
        """The exception for a failed RPC."""
        failure = status.from_rpc_error(error)
        if status.reason_of(error):
            return failure
        if never_sent(error):
            cause = str(failure).rpartition("; last error: ")[2]
            remedy = "Check the address, and that `toolcrib serve` is running."
            if not self.reached:
                remedy = remedy_for(cause, self.address) or remedy
            return UnavailableError(f"Cannot reach a gateway at {self.address}. {remedy} ({cause})")
        if error.code() is grpc.StatusCode.UNIMPLEMENTED:
            return ToolcribError(
                f"The server at {self.address} does not know this request. Check that it is a"
                " Toolcrib gateway, and no older than this client."
            )
        if isinstance(failure, UnavailableError):
            return UnavailableError(f"The gateway at {self.address} did not answer ({failure}).")
        return failure


class View:
    """The scope that operations run in: one session's, or the user's."""

    def __init__(self, link: Link, *, needs_session: bool, as_user: str = "") -> None:
        self.link = link
        self.as_user = as_user
        self.session_id = ""
        self.idle_timeout = 0.0
        self.ready = not needs_session
        """Whether operations can run. False before the session opens, and after it closes."""
        self.closed = False

    def check_not_closed(self) -> None:
        if self.link.closed or self.closed:
            what = "client" if self.link.closed else "session"
            raise InvalidRequestError(f"This {what} is closed. Make a new one.")


def never_sent(error: grpc.RpcError) -> bool:
    """Whether an RPC certainly did not leave this process."""
    return (
        error.code() is grpc.StatusCode.UNAVAILABLE
        and (error.details() or "").startswith(_NO_CONNECTION)
        and status.reason_of(error) is None
    )


def dial(address: str, tls: Tls) -> grpc.Channel:
    if (target := address.removeprefix(SCHEME)) == address:
        return grpc.insecure_channel(target, channel_options(target))
    return grpc.secure_channel(target, _credentials(tls), channel_options(target))


def dial_async(address: str, tls: Tls) -> grpc.aio.Channel:
    if (target := address.removeprefix(SCHEME)) == address:
        return grpc.aio.insecure_channel(target, channel_options(target))
    return grpc.aio.secure_channel(target, _credentials(tls), channel_options(target))


def _credentials(tls: Tls) -> grpc.ChannelCredentials:
    files = ClientFiles(tls)
    if files.identity is None:
        return grpc.ssl_channel_credentials(files.roots)
    return grpc.ssl_channel_credentials(files.roots, files.identity.key, files.identity.chain)
