"""Finds Node.js and the packages of tests/node/package.json, and installs what is missing.

`python -m tests.support.node [PROGRAM ARGUMENT...]` does that, and then runs a package's program.
"""

import fcntl
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

OLDEST = (22, 18)
"""The first that runs TypeScript unasked."""

PROJECT = Path(__file__).parents[1] / "node"
"""A script in this folder can import the packages."""

_TOOLS = Path(__file__).parents[2] / ".tools"
_PREFIX = _TOOLS / "nodejs"


def _find():
    for path in (os.environ.get("PATH", os.defpath), _PREFIX / "bin"):
        if found := shutil.which("node", path=path):
            version = subprocess.check_output([found, "--version"], text=True)
            if tuple(map(int, version.removeprefix("v").split(".")[:2])) >= OLDEST:
                return Path(found)
    return None


def _install_node():
    major, minor = OLDEST
    if micromamba := shutil.which("micromamba"):
        print(f"Node.js {major} is missing; installing it in {_PREFIX}.", file=sys.stderr)
        where = ["--prefix", _PREFIX, "--channel", "conda-forge"]
        command = [micromamba, "create", "--yes", "--quiet", *where, f"nodejs={major}"]
        subprocess.run(command, check=False)
    if found := _find():
        return found
    raise RuntimeError(f"Node.js {major}.{minor} or later is missing. Install it, or micromamba.")


def environment(node):
    """In which `#!/usr/bin/env node` finds this one."""
    path = os.pathsep.join([str(node.parent), os.environ.get("PATH", os.defpath)])
    return os.environ | {"PATH": path}


def _install_packages(node, project):
    wanted = (project / "package.json").read_bytes()
    installed = project / "node_modules" / ".installed"
    if installed.exists() and installed.read_bytes() == wanted:
        return
    flags = ["--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
    subprocess.run(["npm", "install", *flags], cwd=project, env=environment(node), check=True)
    installed.write_bytes(wanted)


@functools.cache
def require(project=PROJECT):
    """The path of `node`, once the project's packages are in place."""
    _TOOLS.mkdir(exist_ok=True)
    with (_TOOLS / "node.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Test processes run side by side.
        node = _find() or _install_node()
        _install_packages(node, project)
    return node


def command(program):
    """How to start a program that one of the packages provides."""
    return [require(), PROJECT / "node_modules" / ".bin" / program]


if __name__ == "__main__":
    require()
    if len(sys.argv) > 1:
        sys.exit(subprocess.call([*command(sys.argv[1]), *sys.argv[2:]]))
