"""What a toolkit's set-up is given."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Generic

from toolcrib_worker._sdk.context import Config, plugin_log
from toolcrib_worker._sdk.network import Network

if TYPE_CHECKING:
    from toolcrib_worker._sdk.tool import Tool


class SetupContext(Generic[Config]):
    """What a toolkit's `lifespan` is given, once in each worker."""

    def __init__(
        self,
        config: Config,
        *,
        trusted: bool,
        network: Network,
        sandboxed: bool,
        warn: Callable[[str], None],
        set_tools: Callable[[list["Tool"], str], None],
    ) -> None:
        self.config = config
        """The validated settings."""
        self.trusted = trusted
        """Whether the operator or an admin chose the settings."""
        self.network = network
        """The hosts that this worker may reach."""
        self.sandboxed = sandboxed
        """Whether this worker is confined by every part of the sandbox."""
        self.logger = plugin_log
        """Writes to the gateway's log."""
        self._warn = warn
        self._set_tools = set_tools

    def warn(self, message: str) -> None:
        """Add a warning to the reply that whoever configures will see. After set-up, log it."""
        self._warn(message)

    def set_tools(self, tools: Iterable["Tool"], *, completed_by: str = "") -> None:
        """Give this configuration these tools beside the declared ones.

        Calling it again, also after set-up, replaces them.

        Args:
            completed_by: For a list that only a caller's token can complete: the name of a `read`
                tool without arguments that does so, by calling `set_tools` again. Until then the
                gateway keeps the tools that it knew, and runs that tool before any other.
        """
        self._set_tools(list(tools), completed_by)
