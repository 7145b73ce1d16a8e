"""The editor's database, and the tool that stands in for its tools while it is down.

An editor shows a server that fails to start, or to list its tools, as dead and little more. A tool
is something that the model can read the cause from, and try again with.
"""

import asyncio
import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from toolcrib._formats.jsonrpc import Message, member
from toolcrib._protocol.errors import ToolcribError

if TYPE_CHECKING:
    from toolcrib import AsyncSession

log = logging.getLogger(__name__)

_AUTHORITY = re.compile(
    r"[?&](?:sslrootcert|ssl[-_]?ca)=(?P<escaped>[^&]+)"
    r"|(?:^|\s)sslrootcert\s*=\s*(?:'(?P<quoted>[^']+)'|(?P<bare>\S+))"
)
_MAX_AUTHORITY_CHARS = 1024 * 1024


def authority_of(url: str) -> dict[str, str]:
    """The file that `sslrootcert` names, as a setting. The bridge's user may not name a file."""
    if not (found := _AUTHORITY.search(url)):
        return {}
    path = found["quoted"] or found["bare"] or unquote(found["escaped"])
    if path == "system" or "-----BEGIN" in path:
        return {}
    try:
        with Path(path).expanduser().open(encoding="ascii", errors="ignore") as file:
            text = file.read(_MAX_AUTHORITY_CHARS)
    except (OSError, ValueError, RuntimeError):
        text = ""
    if "-----BEGIN" not in text:
        raise ToolcribError("The URL's sslrootcert is not a readable PEM file. Check its path.")
    return {"ssl_root_cert": text}


class Database:
    def __init__(self, toolkit: str, place: str, name: str, *, read_only: bool) -> None:
        """`place` is a URL, or for `sqlite` an absolute path."""
        self._toolkit = toolkit
        self._place = place
        self._read_only = read_only
        self._name = name
        self._stand_in = f"{name}__connect"
        self._session: AsyncSession | None = None
        self._attempt: asyncio.Task[None] | None = None
        self._problem = ""

    def connect_in(self, session: "AsyncSession") -> None:
        """Begin to configure it. `settled` waits for the outcome."""
        self._session = session
        self._attempt = asyncio.create_task(self._configure(session))

    async def settled(self) -> None:
        while self._attempt and not self._attempt.done():
            await asyncio.wait([self._attempt])

    async def close(self) -> None:
        if self._attempt:
            self._attempt.cancel()
            await self.settled()

    def is_called_by(self, request: Message) -> bool:
        name = request.param("name")
        return request.method == "tools/call" and str(name).startswith(f"{self._name}__")

    async def answer(self, call: Message) -> Message | None:
        """Try again if it is down. None if the call is now for the gateway to answer."""
        if self._problem and self._session and self._attempt and self._attempt.done():
            self.connect_in(self._session)
        await self.settled()
        if not self._problem and call.param("name") != self._stand_in:
            return None
        text = self._problem or f"Connected. The tools whose names start {self._name}__ now work."
        result: dict[str, Any] = {"content": [{"type": "text", "text": text}]}
        result["isError"] = bool(self._problem)
        if call.revision:
            result["resultType"] = "complete"
        return Message.of(id=call.id, result=result)

    def amend(self, request: Message, reply: Message) -> Message:
        """Add the stand-in to the first page of tools, if it is needed."""
        if not self._problem or request.method != "tools/list" or request.param("cursor"):
            return reply
        if not isinstance(tools := member(reply.body, "result", "tools"), list):
            return reply
        stand_in = {
            "name": self._stand_in,
            "description": f"{self._problem}\n\nTell the user. This tool tries again, and if it "
            "connects, the database's tools appear. A new address needs this server restarted.",
            "inputSchema": {"type": "object", "properties": {}},
            "annotations": {"readOnlyHint": True},
        }
        uncached = {"ttlMs": 0} if request.revision else {}
        return reply.replace(result=reply.body["result"] | uncached | {"tools": [stand_in, *tools]})

    async def _configure(self, session: "AsyncSession") -> None:
        try:
            settings: dict[str, Any] = {"read_only": self._read_only}
            if self._toolkit == "sqlite":
                settings["path"] = self._place
            else:
                settings |= {"url": self._place, **authority_of(self._place)}
            reply = await session.toolkits.configure(self._toolkit, settings, name=self._name)
            cause, warnings = "" if reply.status == "ok" else reply.message, reply.warnings
        except ToolcribError as error:
            cause, warnings = str(error), []
        self._problem = cause and f"The database is not connected. {cause}"
        for line in filter(None, [self._problem, *warnings]):
            log.warning("%s", line)
