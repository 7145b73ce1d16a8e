"""The files through which a client finds a gateway on the same machine."""

import os
import struct
import sys
from pathlib import Path

DEFAULT_ADDRESS = "127.0.0.1:7411"

KEY_FILE = "admin.key"
"""Holds the first admin's key."""

ADDRESS_FILE = "address"
"""Holds the gRPC address while a gateway serves from this directory: HOST:PORT, or unix:PATH."""

HTTP_FILE = "http"
"""Holds the HTTP listener's URL, or unix:PATH, for as long, if there is one."""

HOMES_FOLDER = "homes"
"""Where a worker host keeps each configuration's home."""

LOCK_FILE = "lock"
"""Whatever uses the directory locks its first byte. A gateway locks `GATEWAY_BYTE` as well."""

GATEWAY_BYTE = 1

READER, WRITER = "mcp-reader", "mcp-writer"
"""The users as which `toolcrib mcp` calls, and their built-in roles."""


def default_data_dir() -> Path:
    """`TOOLCRIB_DATA_DIR`, else the place that the system has for a user's data."""
    if chosen := os.environ.get("TOOLCRIB_DATA_DIR"):
        return Path(chosen).expanduser()
    base = Path(os.environ.get("XDG_DATA_HOME", "").strip())
    if not base.is_absolute():  # The XDG specification says to ignore a relative path.
        usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
        base = Path(os.path.expanduser(usual))  # noqa: PTH111 (`Path` raises for a homeless user)
    return base / "toolcrib"


def gateway_pid(data_dir: Path) -> int | None:
    """The gateway that holds a directory, or None. Zero is one in another PID namespace.

    The kernel says who has the lock, so a process id that was left behind is never believed.
    A gateway must not call this: closing the file would drop its own lock. Raises `OSError`.
    """
    import fcntl  # Windows has none, and a client there needs the rest of this module.

    try:
        lock = os.open(data_dir / LOCK_FILE, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        if sys.platform == "linux":
            asked = struct.pack("hhqqi0q", fcntl.F_WRLCK, os.SEEK_SET, GATEWAY_BYTE, 1, 0)
            kind, *_, pid = struct.unpack("hhqqi0q", fcntl.fcntl(lock, fcntl.F_GETLK, asked))
        else:
            asked = struct.pack("qqihh8x", GATEWAY_BYTE, 1, 0, fcntl.F_WRLCK, os.SEEK_SET)
            *_, pid, kind, _ = struct.unpack("qqihh8x", fcntl.fcntl(lock, fcntl.F_GETLK, asked))
    finally:
        os.close(lock)
    return None if kind == fcntl.F_UNLCK else max(int(pid), 0)
