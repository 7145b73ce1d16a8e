"""`Client` and `Session`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

from toolcrib._client import sessions
from toolcrib._client.admin import Admin
from toolcrib._client.approvals import Approvals
from toolcrib._client.blocking.connection import BoundScope, Connection
from toolcrib._client.blocking.tools import Tools
from toolcrib._client.connections import Connections
from toolcrib._client.endpoint import Locator
from toolcrib._client.library import Prompts, Resources
from toolcrib._client.link import ApprovalHandler, ElicitHandler, Link
from toolcrib._client.runs import Runs
from toolcrib._client.state import State
from toolcrib._client.toolkits import Toolkits
from toolcrib._process.tls import Tls
from toolcrib._protocol.errors import InvalidRequestError


class Session:
    """A temporary scope. It opens on entering the block or on first use, and is kept alive."""

    def __init__(self, scope: BoundScope) -> None:
        self._scope = scope
        self.toolkits = Toolkits(scope)
        self.tools = Tools(scope)
        self.state = State(scope)
        self.connections = Connections(scope)
        self.approvals = Approvals(scope)
        self.runs = Runs(scope)
        self.resources = Resources(scope)
        self.prompts = Prompts(scope)

    @property
    def id(self) -> str:
        """The session's id. Empty until it opens, and for a client without a session."""
        return self._scope.view.session_id

    def session(
        self,
        toolkits: Iterable[Mapping[str, Any]] | None = None,
        *,
        inherit: bool = True,
        idle_timeout: float | None = None,
        record: bool = False,
        replay: str | None = None,
    ) -> "Session":
        """A session inside this one, on the same channel.

        An entry is `{"toolkit": ..., "config": {...}}` or `{"use": NAME}`, and may have `name` and
        `tools`. With `inherit=False` the session sees only these and the operator's toolkits.
        `idle_timeout` is how many seconds it outlives a process that dies without closing it.
        `record` keeps its calls, and `replay` serves them back from the recording session's id.
        """
        request = sessions.session_request(toolkits, inherit, idle_timeout, record, replay)
        return Session(BoundScope(self._scope.connection, request, self._scope))

    def close(self) -> None:
        """End the session and delete its configurations."""
        self._scope.close()

    def __enter__(self) -> Self:
        self._scope.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Client(Session):
    """A connection to a gateway, with a private session unless `session` is false.

    `address` and `key` default to TOOLCRIB_URL and TOOLCRIB_KEY, then to the gateway that serves
    from `data_dir`. A request that finds the gateway gone waits `reconnect_timeout` seconds for it.
    An `https://` address is reached over TLS, with the files that `tls` names.

    `on_approval` decides destructive calls in line, where the role may approve its own: it returns
    True, False or "session". `on_elicit` answers a running tool's questions.
    """

    def __init__(
        self,
        address: str | None = None,
        key: str | None = None,
        *,
        session: bool = True,
        data_dir: str | os.PathLike[str] | None = None,
        tls: Tls | None = None,
        reconnect_timeout: float = 3.0,
        on_approval: ApprovalHandler | None = None,
        on_elicit: ElicitHandler | None = None,
    ) -> None:
        connection = Connection(
            Link(Locator(address, key, data_dir, tls), reconnect_timeout, on_approval, on_elicit)
        )
        super().__init__(BoundScope(connection, sessions.session_request() if session else None))
        self.admin = Admin(self._scope)

    def as_user(self, user_id: str) -> Session:
        """The saved scope of one of this backend's end users, on the same channel."""
        if not user_id:  # On the wire, no id means the backend itself.
            raise InvalidRequestError("An end user's id cannot be empty.")
        return Session(BoundScope(self._scope.connection, None, as_user=user_id))

    def close(self) -> None:
        """Close the sessions that are still open, and the channel."""
        self._scope.connection.close()

    def __enter__(self) -> Self:
        try:
            return super().__enter__()
        except BaseException:
            self._scope.connection.disconnect()
            raise
