"""What keys and names look like. Only a key's hash is ever stored."""

import hashlib
import re
import secrets

from toolcrib import InvalidRequestError
from toolcrib._formats.suggest import quote

CHOSEN_KEY = re.compile(r"[!-~]{16,512}")

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@+-]{0,127}")


def new_key() -> str:
    return "tc_" + secrets.token_urlsafe(32)


def hash_key(key: str) -> str:
    # A key is random and long, so a slow hash would add nothing but time.
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def check_name(kind: str, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InvalidRequestError(
            f"A {kind} cannot be called {quote(name)}. Use up to 128 letters, digits and "
            '". _ @ + -", starting with a letter or digit.'
        )
