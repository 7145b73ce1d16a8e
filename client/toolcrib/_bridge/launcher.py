"""Finding the gateway of a data directory, and starting one that outlives the editor."""

import asyncio
import contextlib
import fcntl
import os
import subprocess
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from toolcrib._process.local import ADDRESS_FILE, HTTP_FILE, gateway_pid
from toolcrib._protocol.errors import UnavailableError
from toolcrib._protocol.limits import MIB

LOG_FILE = "gateway.log"
ADMIN_KEY_VARIABLE = "TOOLCRIB_ADMIN_KEY"

_LOCK_FILE = "mcp.lock"
_MAX_LOG_BYTES = 10 * MIB
_TIMEOUT_SECONDS = 150
"""For an old gateway to drain and a new one to load its plugins."""

_POLL_SECONDS = 0.02
_INHERITED = (
    *("PATH", "HOME", "TMPDIR", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "LD_LIBRARY_PATH", "PYTHONHOME"),
    # Without them it would make new keys, and be locked out of a store that has these.
    *(ADMIN_KEY_VARIABLE, "TOOLCRIB_SECRET_KEY"),
)


class RunningGateway(NamedTuple):
    pid: int
    address: str
    http_url: str


def read_line(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace").strip()
    except FileNotFoundError:
        return ""


def serving(folder: Path) -> RunningGateway | None:
    """The gateway that is ready for calls. Raises `OSError`."""
    # In this order: a gateway writes the address last, and removes it first.
    pid, address = gateway_pid(folder), read_line(folder / ADDRESS_FILE)
    http_url = read_line(folder / HTTP_FILE)
    if pid is None or not address or not (http_url or (folder / ADDRESS_FILE).exists()):
        return None
    return RunningGateway(pid, address, http_url)


@contextlib.asynccontextmanager
async def startup_lock(folder: Path) -> AsyncIterator[None]:
    """Keeps other bridges from starting a gateway or making a key meanwhile."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _open_private(folder / _LOCK_FILE) as lock:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(_POLL_SECONDS)
        yield


async def find_or_start(folder: Path) -> RunningGateway:
    """Raises `UnavailableError` or `OSError`."""
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            if found := await _settled(folder):
                return found
            async with startup_lock(folder):
                return await _settled(folder) or await _start(folder)
    except TimeoutError:
        raise UnavailableError(
            f"The gateway of {folder} was not ready after {_TIMEOUT_SECONDS} s. "
            f"See {LOG_FILE} there, or run `toolcrib stop`."
        ) from None


async def _settled(folder: Path) -> RunningGateway | None:
    """Waits out a gateway that is starting or stopping."""
    while not (found := serving(folder)) and gateway_pid(folder) is not None:
        await asyncio.sleep(_POLL_SECONDS)
    return found


async def _start(folder: Path) -> RunningGateway:
    path = folder / LOG_FILE
    if path.exists() and path.stat().st_size > _MAX_LOG_BYTES:
        path.replace(folder / f"{LOG_FILE}.old")
    with _open_private(path) as log, _spawn(folder, log) as lifeline:
        began = log.tell()
        while lifeline.read(1) is None:
            if found := serving(folder):
                return found
            await asyncio.sleep(_POLL_SECONDS)
        if found := await _settled(folder):  # It lost to a `toolcrib serve`.
            return found
        log.seek(max(began, os.fstat(log.fileno()).st_size - 2000))
        last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    raise UnavailableError(
        f"The gateway did not start. {last.removeprefix('Error: ')} Its log is {path}."
    )


def _spawn(folder: Path, log: BinaryIO) -> BinaryIO:
    """Returns a pipe that ends when the gateway does."""
    serve = [sys.executable, "-P", "-m", "toolcrib", "serve", "--any-port", f"--data-dir={folder}"]
    ours, theirs = os.pipe()
    os.set_blocking(ours, False)
    lifeline = os.fdopen(ours, "rb", buffering=0)
    try:
        # The shell leaves it an orphan, since an editor may end a server's whole process tree.
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", *serve],
            cwd=folder,  # So its toolcrib.yaml is the data directory's, never a project's.
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[theirs],
            start_new_session=True,
            check=False,
        )
    except OSError:
        lifeline.close()
        raise
    finally:
        os.close(theirs)
    return lifeline


def _environment() -> dict[str, str]:
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    if entries := list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))):
        env["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in entries)
    return env


def _open_private(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "a+b", 0)
