"""The `code` toolkit: Python scripts in which tools are functions."""

from toolcrib_worker.toolkits.code._tools import code

__all__ = ["code"]
