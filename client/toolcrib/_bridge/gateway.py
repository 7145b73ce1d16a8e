"""Where messages go."""

from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True, eq=False)
class Route:
    """A way to `/mcp`. A new one means that what the gateway knew of the editor is lost."""

    url: str
    key: str = field(repr=False)
    session: str = ""
    socket: str = ""
    """The Unix socket to connect to, in place of the URL's host."""


class Gateway(Protocol):
    def is_up(self) -> bool:
        """Whether `route` would start no gateway."""

    def is_current(self, route: Route) -> bool:
        """Whether a route still leads where it did, as far as can be told without asking."""

    async def route(self, *, for_tools: bool = False) -> Route:
        """With `for_tools`, it waits until they are set up. Raises `ToolcribError`."""

    async def has_lapsed(self, route: Route) -> bool:
        """Whether a route that met a refusal is out of date, so that another is worth a try."""

    async def close(self) -> None: ...


class RemoteGateway:
    """One that somebody else runs."""

    def __init__(self, url: str, key: str) -> None:
        self._route = Route(url, key)

    def is_up(self) -> bool:
        return True

    def is_current(self, route: Route) -> bool:
        return True

    async def route(self, *, for_tools: bool = False) -> Route:
        return self._route

    async def has_lapsed(self, route: Route) -> bool:
        return False

    async def close(self) -> None:
        return None
