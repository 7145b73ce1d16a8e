"""The environment variables that plugin code starts with."""

import os
from pathlib import Path

_INHERITED = (
    *("PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "LD_LIBRARY_PATH", "PYTHONHOME"),
)


def base_environment() -> dict[str, str]:
    """What a program needs to run here, and nothing that could be a credential."""
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    if search := os.environ.get("PYTHONPATH"):
        # A worker runs in its own folder, where a relative entry would mean something else.
        entries = [str(Path(entry).absolute()) for entry in search.split(os.pathsep) if entry]
        env["PYTHONPATH"] = os.pathsep.join(entries)
    return env | {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "PYTHONFAULTHANDLER": "1"}
