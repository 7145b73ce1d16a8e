"""Turning a refusal by the sandbox into the grant that would lift it."""

import json
import os

PLUGIN_VARIABLE = "TOOLCRIB_SANDBOXED"
"""Set in a confined process, to how toolcrib.yaml names its plugin."""

_MAX_CAUSES = 10


def grant_hint(error: BaseException | None) -> str:
    """A sentence to append to an error's message, or nothing."""
    if not (plugin := os.environ.get(PLUGIN_VARIABLE)):
        return ""
    for _ in range(_MAX_CAUSES):
        if error is None or isinstance(error, PermissionError):
            break
        error = error.__cause__ or error.__context__
    if not isinstance(error, PermissionError):
        return ""
    named = isinstance(error.filename, str | bytes | os.PathLike)
    path = json.dumps(os.path.realpath(os.fsdecode(error.filename))) if named else "PATH"
    return (
        " (The plugin runs in a sandbox. To allow this, the operator adds to toolcrib.yaml "
        f"`plugins: [{{{plugin}, read: [{path}]}}]`, or `write:` for changes and sockets.)"
    )
