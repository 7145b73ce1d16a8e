"""How a process that serves calls manages its memory."""

import ctypes
import gc
import sys

from toolcrib._protocol.limits import MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def settle_heap() -> None:
    """Call it once all is imported: what exists now is never traced again."""
    gc.freeze()
    # glibc would return a result's buffers to the system after each call, and fault them in again.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, MIB)
        mallopt(_M_TRIM_THRESHOLD, 8 * MIB)
