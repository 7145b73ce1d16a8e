"""How a process that serves calls manages its memory."""

import ctypes
import gc
import sys

from toolcrib._protocol.limits import MIB

_YOUNG_OBJECTS = 10_000
"""At the default of 700, the calls in progress would be traced, and moved to older generations."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def return_free_memory() -> None:
    """What starting up has left behind."""
    gc.collect()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def settle_heap() -> None:
    """Call it once all is imported: what exists now is never traced again."""
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    # glibc would return a result's buffers to the system after each call, and fault them in again.
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.mallopt(_M_MMAP_THRESHOLD, MIB)
        libc.mallopt(_M_TRIM_THRESHOLD, 8 * MIB)
