"""A real gateway for a test."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import toolcrib
from toolcrib._process.local import ADDRESS_FILE, KEY_FILE

_READY = "Toolcrib is ready"
_GRPC_LINE, _HTTP_LINE = "gRPC", "HTTP"
_TIMEOUT_SECONDS = 120


class LocalGateway:
    """`toolcrib serve` as a child process, on free ports, with a data directory of its own.

    Args:
        plugins: Plugin files to load beside the installed plugins.
        config: What toolcrib.yaml would hold.
        env: Environment variables to add.
        data_dir: By default a temporary directory, removed on leaving the `with` block.
        arguments: Further arguments for `toolcrib serve`.
    """

    def __init__(
        self,
        *,
        plugins: Iterable[str | Path] = (),
        config: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        data_dir: Path | None = None,
        arguments: Sequence[str] = (),
    ) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="toolcrib-test-")
        self._arguments = [*(f"--plugin={Path(p).absolute()}" for p in plugins), *arguments]
        self._env = dict(env or {})
        self._process: subprocess.Popen[str] | None = None
        self._lines: list[str] = []
        self.config = dict(config or {})
        """Read at each `start`."""
        self.data_dir = data_dir or Path(self._folder.name, "data")
        self.address = "127.0.0.1:0"
        """The gRPC address, once started. With `tls`, it is the socket for local clients."""
        self._listen = self.address
        self.http_url = ""

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()
        self._folder.cleanup()

    @property
    def admin_key(self) -> str:
        return self._env.get("TOOLCRIB_ADMIN_KEY") or (self.data_dir / KEY_FILE).read_text().strip()

    @property
    def pid(self) -> int:
        if self._process is None:
            raise toolcrib.UnavailableError("The gateway is not running. Call start().")
        return self._process.pid

    @property
    def log(self) -> str:
        """All that the gateway has printed."""
        return "".join(self._lines)

    def client(self, key: str | None = None, **options: Any) -> "toolcrib.Client":
        """A client for the given key, or for the admin. It approves its own calls if it may."""
        options.setdefault("on_approval", lambda request: True)
        return toolcrib.Client(self.address, key=key or self.admin_key, **options)

    def add_user(self, name: str, role: str = "agent") -> str:
        """Make a user and return their key."""
        with self.client(session=False) as admin:
            return admin.admin.add_user(name, role)

    def start(self) -> None:
        """Start, or start again on the same addresses, and wait until calls are served."""
        config_file = Path(self._folder.name, "toolcrib.yaml")
        config_file.write_text(json.dumps(self.config, default=str))
        http = self.http_url.rpartition("/")[2] or "127.0.0.1:0"
        command = [sys.executable, "-m", "toolcrib", "serve", f"--config={config_file}"]
        listen = self._listen if self.address.startswith("unix:") else self.address
        command += [f"--data-dir={self.data_dir}", f"--listen={listen}", f"--http={http}"]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("TOOLCRIB_")}
        self._process = subprocess.Popen(
            command + self._arguments,
            env=inherited | self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        settled = threading.Event()
        self._ready = False
        self._reader = threading.Thread(target=self._read, args=(self._process, settled))
        self._reader.daemon = True
        self._reader.start()
        settled.wait(_TIMEOUT_SECONDS)
        if not self._ready:
            self.kill()
            raise toolcrib.UnavailableError(f"The gateway did not start:\n{self.log}")
        self.address = (self.data_dir / ADDRESS_FILE).read_text().strip()

    def stop(self) -> int | None:
        """Ask it to drain and stop. Returns its exit status, or None if it was not running."""
        return self._end(signal.SIGTERM)

    def kill(self) -> None:
        """End it with SIGKILL."""
        self._end(signal.SIGKILL)

    def _end(self, how: signal.Signals) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        process.send_signal(how)
        try:
            process.wait(_TIMEOUT_SECONDS)
        finally:
            process.kill()
        # The worker host shares the pipe, so its end also means that the host has gone.
        self._reader.join(_TIMEOUT_SECONDS)
        return process.returncode

    def _printed(self, line: str) -> None:
        self._lines.append(line)

    def _read(self, process: subprocess.Popen[str], settled: threading.Event) -> None:
        assert process.stdout is not None
        with process.stdout:
            for line in process.stdout:
                self._printed(line)
                if not self._ready and line.split()[:1] == [_HTTP_LINE]:
                    self.http_url = line.split()[1]
                elif not self._ready and line.split()[:1] == [_GRPC_LINE]:
                    self._listen = line.split()[1].rpartition("/")[2]
                elif line.startswith(_READY):
                    self._ready = True
                    settled.set()
        settled.set()
