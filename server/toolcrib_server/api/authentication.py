"""Who a request is from, at every door."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any
from urllib.parse import unquote

from toolcrib import AuthenticationError, InvalidRequestError, PermissionDeniedError, ToolcribError
from toolcrib._protocol.worker import AS_USER_HEADER
from toolcrib_server.access.identities import Identities
from toolcrib_server.access.revocation import RevocationWatch
from toolcrib_server.audit.log import AuditLog
from toolcrib_server.identity.caller import Caller

Recheck = Callable[[], Awaitable[Caller]]
_UNWATCHED = nullcontext()


class Authenticator:
    def __init__(self, identities: Identities, watch: RevocationWatch, audit: AuditLog) -> None:
        self.watch = watch.over
        """In its block, a request ends if its credentials stop being good."""
        self._identities = identities
        self._audit = audit

    async def authenticate(self, headers: Mapping[str, Any], what: str) -> tuple[Caller, Recheck]:
        """The caller, and how to check them again. A refusal is audited under `what`."""
        authorization, caller, as_user = str(headers.get("authorization", "")), None, ""
        try:
            caller = await self._identities.authenticate(authorization)
            if AS_USER_HEADER in headers:  # Even empty: a lost id must not mean the backend.
                as_user = _end_user_id(str(headers[AS_USER_HEADER]))
                caller = await self._identities.end_user(caller, as_user)
        except ToolcribError as error:
            self.note_refusal(caller, what, error)
            raise
        return caller, partial(self._identities.authenticate, authorization, as_user, again=True)

    async def end_user(self, sender: Caller, as_user: str) -> Caller:
        """Whom one call is for: the end user that it names, or else its sender."""
        return await self._identities.end_user(sender, as_user) if as_user else sender

    def watch_end_user(
        self, sender: Caller, caller: Caller, as_user: str
    ) -> AbstractContextManager[None]:
        """The sender's own key is watched for the whole request."""
        if not as_user:
            return _UNWATCHED
        return self.watch(caller, partial(self._identities.end_user, sender, as_user, again=True))

    def accept_audience(self, url: str) -> None:
        """MCP clients ask for a token whose audience is the URL that they call."""
        if self._identities.issuer:
            self._identities.issuer.audiences.append(url)

    def note_sign_in(self, caller: Caller, means: str) -> None:
        self._audit.note(caller, "admin", "console", detail=f"signed in with a {means}")

    def note_refusal(self, caller: Caller | None, what: str, error: ToolcribError) -> None:
        if isinstance(error, AuthenticationError | PermissionDeniedError):
            self._audit.refused(caller, what, error)


def _end_user_id(header: str) -> str:
    try:
        return unquote(header, errors="strict")  # Replacing bytes would make two ids one.
    except UnicodeDecodeError:
        raise InvalidRequestError(f"{AS_USER_HEADER} must be percent-encoded UTF-8.") from None
