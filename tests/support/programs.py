"""Finds the servers that the tests start, and installs those that are missing.

`python -m tests.support.programs initdb pgbouncer` is what make runs first.
"""

import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

AS_ROOT = os.geteuid() == 0

# Root runs the servers as nobody, who may be unable to read a checkout under /root.
CONDA_PREFIXES = (
    Path("/var/cache/toolcrib-tests") if AS_ROOT else Path(__file__).parents[2] / ".tools"
)

# Each program's package, which Debian, conda-forge and Homebrew name alike.
PACKAGES = {
    "initdb": "postgresql",
    "psql": "postgresql",
    "pgbouncer": "pgbouncer",
    "mariadbd": "mariadb-server",
    "haproxy": "haproxy",
    "chromium": "chromium",
    "firefox": "firefox-esr",
}

# Debian 12 has no grpcurl or kustomize, and only a Compose that cannot read today's files.
CONDA_ONLY = ("docker-compose", "grpcurl", "kustomize")
PACKAGES |= {program: program for program in CONDA_ONLY}

# Debian's mysqld is MariaDB's.
MYSQL = "mysqld"
PACKAGES[MYSQL] = "mysql-server=8"

# It is built for an old C library, and keeps its own OpenSSL and SQLite under its prefix.
CONDA_PYTHON = "conda-python"
PACKAGES[CONDA_PYTHON] = "python=3.12"


def _conda_prefix(package):
    return CONDA_PREFIXES / package.partition("=")[0]


def find(program):
    """The program's real path, or None. Distributions keep PostgreSQL's off the PATH."""
    if program in (CONDA_PYTHON, MYSQL):
        path = _conda_prefix(PACKAGES[program]) / "bin" / program.removeprefix("conda-")
        return path if path.exists() else None
    versioned = [
        *Path("/usr/lib/postgresql").glob("*/bin"),
        *Path("/usr").glob("pgsql-*/bin"),
        *Path("/opt/homebrew/opt").glob("postgresql*/bin"),
    ]
    folders = [
        os.environ.get("PATH", os.defpath),
        *sorted(versioned, reverse=True),
        "/usr/sbin",
        "/usr/libexec/docker/cli-plugins",
        _conda_prefix(PACKAGES[program]) / "bin",
    ]
    found = shutil.which(program, path=os.pathsep.join(map(str, folders)))
    if found and program == "initdb":
        # The `postgres` of the same version stands beside the real file, not beside a link.
        return Path(found).resolve()
    return Path(found) if found else None


def require(program):
    if found := find(program):
        return found
    raise RuntimeError(
        f"{program} is not installed. Install the package {PACKAGES[program]} with apt-get, brew "
        "or dnf, or install micromamba and run make again."
    )


def unprivileged():
    """Arguments for `subprocess` that drop root's privileges, which the servers refuse to hold."""
    if not AS_ROOT:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def write_private(path, text):
    """Write a file that only the servers' user can read."""
    path.write_text(text)
    path.chmod(0o600)
    _hand_over(path)
    return path


def _hand_over(path):
    if owner := unprivileged():
        os.chown(path, owner["user"], owner["group"])


@contextmanager
def server_folder():
    # Under /tmp whatever TMPDIR says: a socket's path must be short, and nobody must reach it.
    with tempfile.TemporaryDirectory(prefix="toolcrib-pg-", dir="/tmp") as name:
        _hand_over(name)
        yield Path(name)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _install_from_debian(package):
    sudo = [] if AS_ROOT else ["sudo", "--non-interactive"]
    if not shutil.which("apt-get") or (sudo and not shutil.which("sudo")):
        return
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.run([*apt, "update"], check=False)
    subprocess.run([*apt, "install", "--yes", "--no-install-recommends", package], check=False)


def _install_from_conda_forge(package):
    if micromamba := shutil.which("micromamba"):
        where = ["--prefix", _conda_prefix(package), "--channel", "conda-forge"]
        subprocess.run([micromamba, "create", "--yes", "--quiet", *where, package], check=False)


def obtain(program):
    for install in (_install_from_debian, _install_from_conda_forge):
        if find(program):
            return
        if install is _install_from_debian and program in (*CONDA_ONLY, CONDA_PYTHON, MYSQL):
            continue
        print(f"{program} is missing; trying to install {PACKAGES[program]}.", file=sys.stderr)
        install(PACKAGES[program])


if __name__ == "__main__":
    for name in sys.argv[1:]:
        obtain(name)
