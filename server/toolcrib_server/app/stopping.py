"""Ending the gateway that serves from a data directory."""

import contextlib
import os
import signal
import time
from pathlib import Path

from toolcrib import PermissionDeniedError, ToolcribError
from toolcrib._process.local import gateway_pid

_POLL_SECONDS = 0.02


def stop_gateway(folder: Path, timeout: float) -> str:
    """Have it drain, wait for its end, and say what was done. Raises `ToolcribError`."""
    try:
        if (pid := gateway_pid(folder)) is None:
            return f"No gateway is serving from {folder}."
        if pid == 0:
            raise ToolcribError(
                f"The gateway of {folder} runs in another container or on another machine. "
                "Stop it there."
            )
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
        deadline = time.monotonic() + timeout
        while gateway_pid(folder) == pid:
            if time.monotonic() > deadline:
                raise ToolcribError(
                    f"The gateway (pid {pid}) is still draining after {timeout:g} s. "
                    "Run `toolcrib stop` again to wait on."
                )
            time.sleep(_POLL_SECONDS)
    except PermissionError:
        raise PermissionDeniedError(
            f"The gateway of {folder} is another account's. Run `toolcrib stop` as that account."
        ) from None
    except OSError as error:
        raise ToolcribError(f"Cannot look into {folder}: {error.strerror}.") from None
    return f"Stopped the gateway (pid {pid})."
