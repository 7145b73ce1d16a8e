"""Limiting the files, sockets and processes that a process can reach.

Each call of `restrict` adds a domain inside the caller's present one. A process cannot trace,
inspect or signal one that is outside its own domain, so siblings each need their own.
"""

import os
import stat
import struct
from collections.abc import Iterable
from functools import cache
from typing import Literal

from toolcrib_worker._sandbox import kernel

Access = Literal["list", "read", "device", "connect", "write"]
Rule = tuple[str, Access]

MOVES_SINCE = 2
"""The version that lets a file be moved or linked to another folder: Linux 5.19."""
SIGNALS_SINCE = 6
"""The version that can keep signals inside a domain: Linux 6.12."""

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = 1
_PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_RIGHTS_SINCE = {1: 13, 2: 14, 3: 15, 5: 16, 9: 17}
"""How many of the file system's rights each version knows."""

_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1, 2

_RIGHTS: dict[Access, int] = {
    "list": _READ_DIR,
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "device": _READ_FILE | _WRITE_FILE | _TRUNCATE | _IOCTL_DEV,
    "connect": _RESOLVE_UNIX,
    "write": ~_MAKE_DEVICES,
}


@cache
def version() -> int:
    """Zero where there is no Landlock."""
    try:
        return kernel.syscall(_CREATE_RULESET, None, 0, _ASK_VERSION) if kernel.LINUX else 0
    except OSError:
        return 0


def restrict(rules: Iterable[Rule]) -> None:
    """It binds the calling thread alone, so call it before there is a second."""
    handled = (1 << max(n for since, n in _RIGHTS_SINCE.items() if since <= version())) - 1
    scoped = _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS if version() >= SIGNALS_SINCE else 0
    attributes = struct.pack("=QQQ", handled, 0, scoped)
    ruleset = kernel.syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    try:
        for path, access in rules:
            _allow(ruleset, path, _RIGHTS[access] & handled)
        kernel.syscall(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        target = os.open(path, os.O_PATH | os.O_CLOEXEC)
    except OSError:
        return  # It is not on this machine, or is out of reach anyway.
    try:
        if not stat.S_ISDIR(os.fstat(target).st_mode):
            rights &= _FOR_FILES
        if rights:
            kernel.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, target), 0)
    finally:
        os.close(target)
