"""Which files hold secrets, and so are kept from every tool."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import islice

from toolcrib_worker import ToolError
from toolcrib_worker.toolkits.files._errors import quoted
from toolcrib_worker.toolkits.files._glob import Glob

_HEAD_BYTES = 8 * 1024
_MAX_FOLDERS = 10_000

_SECRET_PATH = re.compile(
    r"""(?:^|/)(?:
        \.env(?:rc)?(?:[._-][^/]*)? | [^/]*\.env | \.env/[^/]* | \.dev\.vars
      | id_(?:rsa|dsa|ecdsa|ed25519)[^/]*
      | [^/]*\.(?:key|pem|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|tfstate|tfvars|tfvars\.json)
      | [._]netrc | \.(?:pgpass|pg_service\.conf|my\.cnf|mylogin\.cnf|npmrc|pypirc|htpasswd)
      | \.(?:git-credentials|vault-token|s3cfg|boto|dockercfg) | \.\w+_history | kubeconfig
      | \.?credentials(?:\.(?:json|toml|ya?ml))? | \.?secrets\.(?:json|toml|ya?ml)
      | client_secret[^/]*\.json | application_default_credentials\.json | toolcrib\.ya?ml
      | \.git/config | \.docker/config\.json | gh/hosts\.yml
      | \.(?:ssh|gnupg|aws|azure|kube|envs|secrets|password-store)/.*
    )(?:\.(?:bak|backup|old|orig|save|sw[op])|~)?\Z""",
    re.VERBOSE | re.DOTALL,
)
_PUBLIC_NAME = re.compile(r"\.(?:example|sample|template|dist|pub)\Z")

# A header alone is only a mention. The key follows it, in JSON after an escaped line break.
_PRIVATE_KEY = re.compile(
    rb"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]){0,80}(?:[A-Za-z0-9+/]{40}|[A-Z][\w-]{1,20}: )"
    rb"|PuTTY-User-Key-File-\d: |AGE-SECRET-KEY-1[0-9A-Z]{58}"
)


class Secrets:
    """For one call, since it remembers where the secret files were."""

    def __init__(self, root: int, unhide: Iterable[Glob], skip_folders: Collection[str]) -> None:
        self._root = root
        self._unhide = unhide
        self._skip_folders = skip_folders

    def hides_path(self, parts: Sequence[str]) -> bool:
        """By the name alone, whether or not a file has it."""
        # Some file systems ignore letter case, and dots and spaces at the end of a name.
        path = "/".join(part.casefold().rstrip(". ") for part in parts)
        secret = _SECRET_PATH.search(path) and not _PUBLIC_NAME.search(path)
        return bool(secret) and not self._is_listed(parts)

    def hides(self, folder: int, parts: Sequence[str], status: os.stat_result | None) -> bool:
        """Whether the last of `parts`, a name in `folder`, is a secret file. No folder is."""
        if status and stat.S_ISDIR(status.st_mode):
            return False
        if self.hides_path(parts):
            return True
        if not status or not stat.S_ISREG(status.st_mode) or self._is_listed(parts):
            return False
        if status.st_nlink > 1 and (status.st_dev, status.st_ino) in self._secret_inodes:
            return True
        return _holds_private_key(folder, parts[-1])

    def _is_listed(self, parts: Sequence[str]) -> bool:
        return any(glob.matches_path(parts) for glob in self._unhide)

    @cached_property
    def _secret_inodes(self) -> set[tuple[int, int]]:
        """A hard link does not tell its other names, so they are looked for."""
        found = set()
        with closing(os.fwalk(".", dir_fd=self._root)) as walk:  # type: ignore[type-var]
            for path, folders, names, folder in islice(walk, _MAX_FOLDERS):
                folders[:] = [name for name in folders if name not in self._skip_folders]
                for name in names:
                    if self.hides_path([*path.split("/")[1:], name]):
                        with suppress(OSError):
                            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
                            found.add((status.st_dev, status.st_ino))
        return found


def _holds_private_key(folder: int, name: str) -> bool:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    try:
        descriptor = os.open(name, flags, dir_fd=folder)
    except PermissionError:
        return False  # No tool can read it either.
    try:
        head = os.read(descriptor, _HEAD_BYTES) if _is_regular(descriptor) else b""
    finally:
        os.close(descriptor)
    return bool(_PRIVATE_KEY.search(head.replace(b"\0", b"")))  # UTF-16 has NULs between letters.


def _is_regular(descriptor: int) -> bool:
    return stat.S_ISREG(os.fstat(descriptor).st_mode)


def refusal(path: str, what: str = "is hidden, since such files hold secrets") -> ToolError:
    return ToolError(
        f"{quoted(path)} {what}. The operator can allow it with the setting unhide.",
        code="DENIED",
    )
