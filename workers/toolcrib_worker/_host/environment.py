"""The environment variables that plugin code starts with."""

import os
import sys
from pathlib import Path

_INHERITED = (
    *("PATH", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "LD_LIBRARY_PATH"),
)


def base_environment(python: str = sys.executable) -> dict[str, str]:
    """What a program needs to run here, and nothing that could be a credential."""
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    # These would put the host's libraries before those of a plugin's own environment.
    ours = os.environ if python == sys.executable else dict[str, str]()
    if home := ours.get("PYTHONHOME"):
        env["PYTHONHOME"] = home
    if search := ours.get("PYTHONPATH"):
        # A worker runs in its own folder, where a relative entry would mean something else.
        entries = [str(Path(entry).absolute()) for entry in search.split(os.pathsep) if entry]
        env["PYTHONPATH"] = os.pathsep.join(entries)
    return env | {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "PYTHONFAULTHANDLER": "1"}
