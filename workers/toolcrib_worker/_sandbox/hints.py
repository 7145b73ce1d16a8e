"""Turning a refusal by the sandbox into the grant that would lift it."""

import json
import os
from pathlib import Path

PLUGIN_VARIABLE = "TOOLCRIB_SANDBOXED"
"""Set in a confined process, to how toolcrib.yaml names its plugin."""

_MAX_CAUSES = 10
_PATHS = (str, bytes, os.PathLike)


def grant_hint(error: BaseException | None) -> str:
    """A sentence to append to an error's message, or nothing."""
    if not (plugin := os.environ.get(PLUGIN_VARIABLE)):
        return ""
    for _ in range(_MAX_CAUSES):
        if error is None or isinstance(error, PermissionError):
            break
        error = error.__cause__ or error.__context__
    # An error that names no file is most often a socket's, which the host explains.
    if not (isinstance(error, PermissionError) and isinstance(error.filename, _PATHS)):
        return ""
    grant = grant_for(os.path.realpath(os.fsdecode(error.filename)))
    return (
        " (The plugin runs in a sandbox. To allow this, the operator adds to toolcrib.yaml "
        f"`plugins: [{{{plugin}, {grant}}}]`. Changes need `write:`.)"
    )


def grant_for(path: str | None) -> str:
    """The setting that would lift the sandbox's refusal of a path, such as `read: ["/data"]`."""
    if path is None:
        return "read: [PATH]"
    # The sandbox does not hide what exists. So a missing file was about to be created.
    if os.path.lexists(path):
        kind = "write" if _is_readable(path) else "read"
    else:
        kind, path = "write", str(Path(path).parent)
    return f"{kind}: [{json.dumps(path, ensure_ascii=False)}]"


def _is_readable(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
