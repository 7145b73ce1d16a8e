"""Starting and ending a server's process, and telling why the sandbox got in its way."""

import contextlib
import os
import re
import shutil
import subprocess

import psutil

from toolcrib_worker import grant_for
from toolcrib_worker.toolkits.sources._mcp._toolkit import McpSettings
from toolcrib_worker.toolkits.sources._mcp._transport import Unreachable

_PASSED_ON = (
    *("PATH", "HOME", "TMPDIR", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)
"""A worker has the proxy's variables only if the operator granted them."""

_REFUSAL = re.compile(r"EACCES|EPERM|Permission denied|Operation not permitted")
_NO_MODULE = re.compile(r"No module named|Cannot find (module|package)")
_PATH = re.compile(r"""(['"`])(/[^'"`]*)\1|(?<![\w/:.])(/[^\s'"`:,;)]+)""")
_GRACE_SECONDS = 1


def start(settings: McpSettings) -> "subprocess.Popen[bytes]":
    """Raises `Unreachable`."""
    env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    env |= {"HOME": str(settings.home)} if settings.home else {}
    env |= {name: value.get_secret_value() for name, value in settings.env.items()}
    for name, folder in (("cwd", settings.cwd), ("home", settings.home)):
        if folder and not folder.is_dir():
            raise Unreachable(f"There is no folder {folder}. Make it, or change `{name}`.")
    command = settings.command or ""
    if not (program := command if "/" in command else shutil.which(command, path=env.get("PATH"))):
        raise Unreachable(
            f'There is no program "{command}" on the gateway\'s PATH. Install it, or give its path.'
        )
    try:
        # Not the event loop's own way, which forks: gRPC's threads make that unsafe and slow. The
        # process stays in the worker's group, which the worker's host kills.
        pipe = subprocess.PIPE
        argv = [program, *map(settings.filled, settings.args)]
        return subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, cwd=settings.cwd, env=env
        )
    except OSError as error:
        reason = f"Cannot start {program}: {error.strerror}."
        if isinstance(error, PermissionError):
            reason += (
                " Check that it is executable. If the sandbox refused it, add the folders of the "
                "program and of its interpreter to this source's `read`."
            )
    raise Unreachable(reason)


def family_of(process: "subprocess.Popen[bytes]") -> list[psutil.Process]:
    """A launcher, such as npx, leaves the work to a descendant."""
    with contextlib.suppress(psutil.Error):
        if process.returncode is None:
            head = psutil.Process(process.pid)
            return [head, *head.children(recursive=True)]
    return []


def end(process: "subprocess.Popen[bytes]", family: list[psutil.Process]) -> None:
    """Wait, ask, kill. Its standard input must be closed, which is how MCP says to stop."""
    for send in (psutil.Process.terminate, psutil.Process.kill):
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
        for each in family:
            with contextlib.suppress(psutil.Error):
                send(each)
    process.wait()


def grant_hint(text: str, *, starting: bool) -> str:
    """What to add to an error of the server's that the sandbox may have caused."""
    lines = [line[:2000] for line in text.splitlines()]
    refusals = [line for line in lines if _REFUSAL.search(line)]
    paths = [found[2] or found[3] for line in refusals for found in _PATH.finditer(line)]
    if paths or (starting and refusals):
        grant = grant_for(paths[-1] if paths else None)
        return (
            f" (If the sandbox refused this, an admin can add `{grant}` to this source's settings.)"
        )
    if starting and any(map(_NO_MODULE.search, lines)):
        return " (If that is installed, the sandbox hides it: add its folder to `read`.)"
    return ""
