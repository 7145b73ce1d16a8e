"""The Linux calls that Python has no function for."""

import contextlib
import ctypes
import os
import platform
import sys
from enum import IntEnum
from functools import cache
from typing import Any

LINUX = sys.platform == "linux"
MACHINE = platform.machine() if ctypes.sizeof(ctypes.c_void_p) == 8 else "32-bit"

_CAPABILITY_VERSION_3 = 0x20080522


class Option(IntEnum):
    """For `prctl`."""

    SET_NAME = 15
    GET_SECCOMP = 21
    CAPBSET_DROP = 24
    SET_CHILD_SUBREAPER = 36
    SET_NO_NEW_PRIVS = 38


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: Any) -> int:
    """A function of the C library. Raises `OSError`."""
    wide = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(_libc(), name)(*wide)
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result


def syscall(number: int, *arguments: Any) -> int:
    return call("syscall", number, *arguments)


def prctl(option: Option, value: int | bytes = 0) -> int:
    return call("prctl", option, value, 0, 0, 0)


def adopt_orphans() -> bool:
    """Become the parent of every descendant whose own parent ends, if the system can."""
    if LINUX:
        with contextlib.suppress(OSError):
            return prctl(Option.SET_CHILD_SUBREAPER, 1) == 0
    return False


def drop_privileges() -> None:
    """For good: neither this process nor any program that it runs can gain a capability.

    With them, root could read any process's environment in spite of Landlock.
    """
    prctl(Option.SET_NO_NEW_PRIVS, 1)
    with contextlib.suppress(OSError):  # Past the last capability, or never privileged.
        for capability in range(64):
            prctl(Option.CAPBSET_DROP, capability)
    call("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)())
