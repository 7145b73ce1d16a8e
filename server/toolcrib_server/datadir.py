"""The directory that holds a gateway's keys and its SQLite store."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from toolcrib._process.local import ADDRESS_FILE, GATEWAY_BYTE, HTTP_FILE, LOCK_FILE
from toolcrib._protocol.errors import StartupError

SECRET_KEY_FILE = "secret.key"
STORE_FILE = "toolcrib.db"

_SOCKET_FOLDER = "sockets"
_MAX_SOCKET_FOLDER = 95
"""The path of a Unix socket may take 103 bytes. gRPC also reads it as a URL."""


class DataDir:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()

    @contextlib.contextmanager
    def locked(
        self,
        remedy: str = "End it with `toolcrib stop`, or choose another directory with --data-dir.",
        *,
        as_gateway: bool = False,
    ) -> Iterator[None]:
        """Make the directory, and keep gateways out of it."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = os.open(self.path / LOCK_FILE, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise StartupError(
                f"Cannot use {self.path} as the data directory: {error.strerror}. "
                "Choose another with --data-dir."
            ) from None
        with os.fdopen(lock, "r+") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1)
            except (BlockingIOError, PermissionError):
                raise StartupError(
                    f"Another gateway (pid {file.read().strip()}) already uses {self.path}. "
                    + remedy
                ) from None
            file.truncate(0)
            print(os.getpid(), file=file, flush=True)
            self.withdraw_addresses()  # Left by one that was killed, and not to be taken for ours.
            if as_gateway:
                fcntl.lockf(file, fcntl.LOCK_EX, 1, GATEWAY_BYTE)
            yield

    @contextlib.contextmanager
    def socket_folder(self) -> Iterator[Path]:
        """An empty folder that only this user can enter, in the same place each time if it fits."""
        folder = self.path / _SOCKET_FOLDER
        if len(os.fsencode(folder)) <= _MAX_SOCKET_FOLDER and not set(str(folder)) & set("%?#"):
            shutil.rmtree(folder, ignore_errors=True)  # Left by one that was killed.
            folder.mkdir(0o700)
        else:
            folder = Path(tempfile.mkdtemp(prefix="toolcrib-", dir="/tmp"))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def existing_store(self) -> Path:
        """Raises `StartupError`."""
        if not (file := self.path / STORE_FILE).exists():
            raise StartupError(f"{self.path} holds no store. Name the gateway's with --data-dir.")
        return file

    def publish_addresses(self, grpc: str, http: str | None = None) -> None:
        if http:
            self.write(HTTP_FILE, http)
        self.write(ADDRESS_FILE, grpc)  # Last, since clients take it to mean "ready".

    def withdraw_addresses(self) -> None:
        for name in (ADDRESS_FILE, HTTP_FILE):
            (self.path / name).unlink(missing_ok=True)

    def read(self, name: str) -> str:
        """A small file's text, or nothing if there is no such file."""
        try:
            return (self.path / name).read_text("utf-8-sig", errors="replace").strip()
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise StartupError(f"Cannot read {self.path / name}: {error.strerror}.") from None

    def write(self, name: str, text: str) -> None:
        """Replace a file all at once, readable by its owner alone."""
        draft = self.path / f".{name}.new"
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            print(text, file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(self.path / name)
        # Or a power cut could bring back a key file from before the values that it must open.
        sync_folder(self.path)

    def secret(self, variable: str, name: str, make: Callable[[], str]) -> str:
        """A secret from the environment, else from its file, which is made on first use."""
        if not (value := self.given(variable, name)):
            self.write(name, value := make())
        return value

    def given(self, variable: str, name: str) -> str:
        return os.environ.get(variable, "").strip() or self.read(name)


def sync_folder(path: Path) -> None:
    """Make the names in a folder survive a power cut."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
