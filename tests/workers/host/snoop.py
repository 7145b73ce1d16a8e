"""A plugin that tries what the sandbox should stop, and says how it went."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel

from toolcrib_worker import ServerPath, Toolkit

ACTIONS = {
    "read": lambda path: Path(path).read_bytes()[:100].decode(errors="replace"),
    "list": lambda path: sorted(entry.name for entry in Path(path).iterdir()),
    "write": lambda path: Path(path).write_text("written"),
    "truncate": lambda path: os.truncate(path, 0),
    "link": lambda path: os.link(path, "linked"),
    "chmod": lambda path: Path(path).chmod(0o4751),
    "fchmod": lambda path: os.fchmod(os.open(path, os.O_RDONLY), 0o751),
    "chown": lambda path: os.chown(path, -1, -1),
    "setxattr": lambda path: os.setxattr(path, "user.note", b"x"),
    "symlink": lambda path: Path("pointer").symlink_to(path),
    "copy": lambda path: shutil.copy2(path, "copy"),
    "signal": lambda pid: os.kill(pid, 0),
    "prlimit": lambda pid: resource.prlimit(pid, resource.RLIMIT_NOFILE),
    "renice": lambda pid: os.setpriority(os.PRIO_PROCESS, pid, 1),
    "run": lambda line: subprocess.run(line, shell=True, capture_output=True, text=True).stdout,
    "hoard": lambda mib: HOARD.append(b"x" * (mib << 20)),
    "open": lambda count: [HOARD.append(os.dup(2)) for _ in range(count)],
}
HOARD: list[Any] = []


def attempt(action: str, target: Any) -> Any:
    try:
        return {"done": ACTIONS[action](target)}
    except OSError as error:
        return {"refused": type(error).__name__}


AT_IMPORT = attempt("read", str(Path(__file__).with_name("test_sandbox.py")))
IMPORTED_IN = os.getpid()
print("snoop was imported", file=sys.stderr)


class Settings(BaseModel):
    folder: Annotated[Path | None, ServerPath(write=True)] = None


snoop = Toolkit("snoop", config=Settings)
snoop.tool(side_effects="read", description="Try something.")(attempt)


@snoop.tool(side_effects="read")
def insist(action: str, target: Any) -> Any:
    """Try something, and let it fail."""
    return ACTIONS[action](target)


@snoop.tool(side_effects="read")
def facts() -> dict[str, Any]:
    """About this process."""
    return {
        "pid": os.getpid(),
        "cwd": str(Path.cwd()),
        "env": dict(os.environ),
        "at_import": AT_IMPORT,
        "forked": os.getpid() != IMPORTED_IN,
    }
