"""The `files` toolkit.

A call passes from `_tools` to `_listing`, `_reading`, `_search` or `_changes`. They reach the disk
only through descriptors that `_root` gives them, and `_secrets` says which files are kept
from them. `_text` turns bytes into lines.
"""

from toolcrib_worker.toolkits.files._tools import files

__all__ = ["files"]
