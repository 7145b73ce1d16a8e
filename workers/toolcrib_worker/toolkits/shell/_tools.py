"""The toolkit and its one tool."""

import codecs
import contextlib
import os
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from toolcrib_worker import (
    ConfigError,
    Context,
    ServerPath,
    SetupContext,
    ToolError,
    Toolkit,
    check_host,
)

_SCRIPT = str(Path(__file__).with_name("_command.py"))
_MAX_COMMAND_BYTES = 100_000
"""Linux takes 128 KiB in one variable."""

_STREAMS = ("stdout", "stderr")
_READ_BYTES = 64 * 1024
_CHECK_SECONDS = 0.05
_LAST_WORDS_SECONDS = 0.5
"""Kept from the call's own time, so that a command's output and end reach the caller."""

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#4a5568" '
    'stroke-width="1.6" stroke-linecap="round" stroke-linejoin="round">'
    '<path d="M3 5h18v14H3zM7 10l3 2-3 2M12 15h4"/></svg>'
)


class ShellConfig(BaseModel):
    root: Annotated[Path | None, ServerPath(write=True)] = Field(
        None, description="The folder that commands work in. By default each user has their own."
    )
    network: list[Annotated[str, AfterValidator(check_host)]] = Field(
        [], max_length=100, description="The hosts that commands may reach."
    )
    max_output_bytes: int = Field(
        1024 * 1024, ge=1024, le=2 * 1024 * 1024, description="Of one command. The rest is dropped."
    )


shell = Toolkit(
    "shell",
    description="Run shell commands in a sandbox.",
    config=ShellConfig,
    category="system",
    tags=["shell", "command", "terminal"],
    icon_svg=_ICON,
    operator_only=True,
    per_user=True,
)


@shell.lifespan
def confine(setup: SetupContext[ShellConfig]) -> Iterator[None]:
    if not setup.sandboxed:
        raise ConfigError(
            "The shell needs the whole sandbox, and this worker host lacks part of it. Run it on "
            "Linux 6.12 or later, without `sandbox: off`. `toolcrib hosts` says what is missing."
        )
    if (root := setup.config.root) and not root.is_dir():
        raise ConfigError(f"There is no folder {root}. Make it, or name another.", field="root")
    setup.network.restrict(setup.config.network, setting="network")
    yield


@shell.tool(side_effects="external", tags=["bash"])
def run(
    ctx: Context[ShellConfig, None],
    command: Annotated[str, Field(min_length=1)],
    stdin: str = "",
    timeout: Annotated[float | None, Field(gt=0)] = None,
) -> Iterator[dict[str, Any]]:
    """Run a shell command. Gives pieces of `stdout` and `stderr`, and then the `exit_status`.

    Files last from one command to the next. Variables, `cd` and background processes do not.

    Args:
        command: What to run.
        stdin: Text for its standard input.
        timeout: Seconds after which it is killed. By default, the time that the call has.
    """
    text = command.encode(errors="replace")
    if b"\0" in text or len(text) > _MAX_COMMAND_BYTES:
        message = (
            f"A command may have {_MAX_COMMAND_BYTES:,} bytes, and no NUL. Use `stdin` for data."
        )
        raise ToolError(message, code="INVALID_ARGUMENTS")
    seconds = min(
        timeout or ctx.time_remaining, max(ctx.time_remaining - _LAST_WORDS_SECONDS, 0.05)
    )
    room, dropped = ctx.config.max_output_bytes, 0
    decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in _STREAMS}
    with _started(text, stdin, ctx.config.root) as (process, control):
        for name, data in _output(ctx, process, control, time.monotonic() + seconds):
            kept, dropped = data[:room], dropped + max(len(data) - room, 0)
            room -= len(kept)
            if piece := decoders[name].decode(kept, final=not data):
                yield {name: piece}
        status = control.recv(16)
    ending: dict[str, Any] = {"exit_status": int(status) if status else None}
    if dropped:
        ending["dropped_bytes"] = dropped
        ctx.warn("Output past max_output_bytes was dropped. Send it to a file, and read parts.")
    if not status:
        ending["timed_out"] = True
        ctx.warn(f"The command was killed after {seconds:.3g} s. What it had done stays done.")
    yield ending


@contextlib.contextmanager
def _started(
    command: bytes, stdin: str, folder: Path | None
) -> Iterator[tuple["subprocess.Popen[bytes]", socket.socket]]:
    """Leaving the block ends the command, and waits until nothing of it is left."""
    control, theirs = socket.socketpair()
    with control, theirs, tempfile.TemporaryFile() as given:
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        argv = [sys.executable, "-I", "-S", _SCRIPT, str(theirs.fileno())]
        pipe, passed = subprocess.PIPE, [theirs.fileno()]
        with subprocess.Popen(
            argv, stdin=given, stdout=pipe, stderr=pipe, cwd=folder, pass_fds=passed
        ) as process:
            theirs.close()
            try:
                control.sendall(command + b"\0")
                yield process, control
            finally:
                control.close()


def _output(
    ctx: Context, process: "subprocess.Popen[bytes]", control: socket.socket, deadline: float
) -> Iterator[tuple[str, bytes]]:
    """Each stream's bytes as they come, and at its end no bytes."""
    with selectors.DefaultSelector() as selector:
        for name in _STREAMS:
            selector.register(getattr(process, name), selectors.EVENT_READ, name)
        while selector.get_map():
            if ctx.cancelled or time.monotonic() > deadline:
                control.shutdown(socket.SHUT_WR)
            for key, _ in selector.select(_CHECK_SECONDS):
                if not (data := os.read(key.fd, _READ_BYTES)):
                    selector.unregister(key.fileobj)
                yield key.data, data
