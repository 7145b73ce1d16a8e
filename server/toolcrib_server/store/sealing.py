"""Sealing what must not be readable in a copy of the store.

A sealed value is a format byte, four bytes that name the key, a 12-byte nonce, and the output of
AES-256-GCM-SIV. The place that it is stored in is authenticated with it, so a value that is moved
to another user's row does not open.
"""

import base64
import binascii
import hashlib
import hmac
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

from toolcrib import UnavailableError
from toolcrib._protocol.errors import StartupError

SECRET_KEY_VARIABLE = "TOOLCRIB_SECRET_KEY"

_FORMAT = b"\x01"
_HEADER_BYTES = 5
_NONCE_BYTES = 12


class SealError(UnavailableError):
    """A stored value that no known key opens."""


def new_secret_key() -> str:
    return base64.b64encode(os.urandom(32)).decode()


class Sealer:
    def __init__(self, keys: str) -> None:
        """`keys` is one key in base64, or several with commas between. The first one seals."""
        self._ciphers = {
            _FORMAT + hashlib.sha256(key).digest()[:4]: AESGCMSIV(key)
            for key in map(_decode, keys.split(","))
        }
        self.header = next(iter(self._ciphers))
        """What a value starts with if the first key sealed it."""
        self._fingerprint_key = hmac.digest(_decode(keys.split(",")[0]), b"fingerprint", "sha256")

    def fingerprint(self, value: bytes) -> str:
        """Equal for equal values, and of no use for guessing one without the key."""
        return hmac.digest(self._fingerprint_key, value, "sha256").hex()

    def seal(self, value: bytes, place: str) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        cipher = self._ciphers[self.header]
        return self.header + nonce + cipher.encrypt(nonce, value, place.encode())

    def open(self, sealed: bytes, place: str) -> bytes:
        header, rest = sealed[:_HEADER_BYTES], sealed[_HEADER_BYTES:]
        try:
            cipher = self._ciphers[header]
            return cipher.decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], place.encode())
        except (KeyError, InvalidTag, ValueError):
            raise SealError(
                "A stored secret cannot be opened: it is damaged, or was sealed with another key. "
                f"The operator should check {SECRET_KEY_VARIABLE}."
            ) from None


def _decode(text: str) -> bytes:
    try:
        key = base64.urlsafe_b64decode(text.strip().rstrip("=") + "==")
    except (binascii.Error, ValueError):
        key = b""
    if len(key) != 32:
        raise StartupError(
            f"{SECRET_KEY_VARIABLE} (or secret.key) must be 32 random bytes in base64. "
            "Make one with: openssl rand -base64 32"
        )
    return key
