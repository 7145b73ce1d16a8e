"""Working out all that a plugin's processes may reach."""

import mimetypes
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from toolcrib_worker._host.discovery import Candidate
from toolcrib_worker._host.environment import base_environment
from toolcrib_worker._host.programs import code_for, find_program
from toolcrib_worker._sandbox.landlock import Access, Rule
from toolcrib_worker._sdk.errors import PluginError

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store"),
    *("/proc", "/sys/devices/system/cpu", "/sys/fs/cgroup", "/run/systemd/resolve"),
    *mimetypes.knownfiles,
)
_IN_ETC = (
    *("ld.so.cache", "alternatives", "os-release", "debian_version", "localtime", "timezone"),
    *("resolv.conf", "hosts", "host.conf", "nsswitch.conf", "gai.conf", "services", "protocols"),
    *("passwd", "group", "locale.alias", "fonts", "crypto-policies", "ca-certificates"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/openssl.cnf"),
)
"""Not all of /etc, where services keep their passwords."""

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_NAME_SERVICES = ("/run/nscd", "/run/systemd/resolve", "/run/avahi-daemon", "/var/lib/sss/pipes")
ANY_SOCKET: Rule = ("/", "connect")
"""A database's socket may be anywhere. The network guard narrows this to the one that is named."""

_IN_A_PREFIX = ("bin", "lib", "lib64", "share", "ssl", "pyvenv.cfg")
_IMPORTABLE = (".py", ".pyc", ".so", ".dist-info", ".egg-info", ".libs")


class Grants:
    def __init__(self, private: Iterable[str], gateway_socket: str) -> None:
        """Nothing in `private` is ever granted."""
        self._private = [Path(path).resolve() for path in private]
        self._gateway_socket = gateway_socket

    def for_plugin(self, plugin: Candidate) -> list[Rule]:
        """Raises `PluginError` if the operator's grants go too far."""
        rules = [rule for path in _readable(plugin) for rule in self._around(path)]
        rules += [(path, "list") for path in plugin.environment.search_path]
        rules += [(path, "device") for path in _DEVICES]
        rules += [(path, "connect") for path in (*_NAME_SERVICES, self._gateway_socket) if path]
        if plugin.is_built_in and plugin.name in ("postgres", "mysql"):
            rules.append(ANY_SOCKET)
        rules += [self.chosen(path, "read") for path in plugin.settings.read]
        rules += [self.chosen(path, "write") for path in plugin.settings.write]
        return list(dict.fromkeys(rules))

    def for_command(self, word: str, plugin: Candidate) -> list[Rule]:
        """The rules for a program, or a path among its arguments. Raises `PluginError`."""
        search_path = (base_environment() | plugin.settings.variables()).get("PATH", os.defpath)
        path = Path(word) if word.startswith("/") else find_program(word, search_path)
        if path is None:
            return []
        rules = [self.chosen(str(path), "read")]
        rules += [rule for code in code_for(path, search_path) for rule in self._around(code)]
        if path.suffix == ".py":
            rules.append((str(path.resolve().parent), "list"))  # Or it could import nothing there.
        return rules

    def for_sqlite(self, path: str, *, write: bool) -> list[Rule]:
        """The rules for a database and the files that SQLite keeps beside it.

        Those come and go, which takes a rule for the folder. For a reader, or if the folder holds
        something of the gateway's, they are made now and granted singly. Raises `PluginError`.
        """
        rules = [self.chosen(path, "write" if write else "read")]
        real = Path(path).resolve()
        if not (real.is_file() and os.access(real, os.R_OK)):
            return rules
        with real.open("rb") as file:
            has_log = file.read(19)[18:] == b"\x02"  # Even a reader writes to the log's index.
        if write:
            with suppress(PluginError):
                return [self.chosen(str(real.parent), "write")]
        for suffix in ("-wal", "-shm") if has_log else ("-journal",):
            beside = real.with_name(real.name + suffix)
            if write or has_log:
                with suppress(OSError):
                    beside.touch(stat.S_IMODE(real.stat().st_mode), exist_ok=False)
            rules.append(self.chosen(str(beside), "write" if write or has_log else "read"))
        return rules

    def chosen(self, path: str, access: Access) -> Rule:
        """The rule for a path that the operator or an admin named. Raises `PluginError`."""
        real = Path(path).resolve()
        for private in self._private:
            # A settings file that does not exist could be written, and be read at the next start.
            above = private.is_relative_to(real) and (access == "write" or private.exists())
            if above or real.is_relative_to(private):
                what = (
                    "the gateway's own"
                    if private.exists()
                    else "where the gateway looks for its own"
                )
                raise PluginError(
                    f"Access to {path} would expose {private}, which is {what}. "
                    "Name a folder that does not hold it."
                )
        return str(real), access

    def _around(self, path: Path) -> Iterator[Rule]:
        """Read access to all in a path but the private. Landlock has no rule that denies."""
        real = path.resolve()
        if not os.access(real, os.R_OK) or any(map(real.is_relative_to, self._private)):
            return
        if not any(private.is_relative_to(real) for private in self._private):
            yield str(path), "read"
            return
        for entry in real.iterdir():
            if not entry.is_symlink():
                yield from self._around(entry)


def _readable(plugin: Candidate) -> Iterator[Path]:
    python = plugin.environment
    inherited = base_environment()
    yield from map(Path, _SYSTEM)
    yield from (Path("/etc", name) for name in _IN_ETC)
    for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "LD_LIBRARY_PATH"):
        yield from (Path(p) for p in inherited.get(variable, "").split(os.pathsep) if p[:1] == "/")
    installed = [Path(prefix, name) for prefix in python.prefixes for name in _IN_A_PREFIX]
    yield from installed
    for path in python.runtime_files:
        real = Path(path).resolve()
        if not any(map(real.is_relative_to, [*_SYSTEM, *installed])):
            yield real
    yield from map(Path, filter(None, [plugin.path, *python.editables]))
    for folder in map(Path, python.search_path):
        if not folder.is_dir():
            yield folder
        elif not any(map(folder.is_relative_to, installed)):
            # Often a project's own folder, whose .env and .git are not code.
            entries = folder.iterdir()
            yield from (e for e in entries if e.suffix in _IMPORTABLE or _is_package(e))


def _is_package(folder: Path) -> bool:
    if not (folder.name.isidentifier() and folder.is_dir()):
        return False
    return any(folder.glob("*.py")) or any(folder.glob("*/*.py"))
