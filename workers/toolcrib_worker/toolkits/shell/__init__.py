"""The `shell` toolkit. `_tools` has the tool, and `_command` is the parent of each command."""

from toolcrib_worker.toolkits.shell._tools import shell

__all__ = ["shell"]
