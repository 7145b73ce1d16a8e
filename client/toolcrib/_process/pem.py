"""Reading certificates and keys. OpenSSL and gRPC would not say which file is wrong, or how."""

import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from toolcrib._process.tls import Tls
from toolcrib._protocol.errors import InvalidRequestError
from toolcrib._protocol.limits import MIB, describe_size

File = str | os.PathLike[str]

_MAX_BYTES = 4 * MIB
_BLOCK = re.compile(
    rb"-----BEGIN ([A-Z0-9 ]{1,40})-----\n((?:[ -,.-~\n]|-(?!-))*+)-----END \1-----"
)


class PemError(InvalidRequestError):
    """A file that TLS cannot use."""


@dataclass(frozen=True)
class Identity:
    """A certificate chain and its private key, known to match."""

    chain: bytes
    key: bytes = field(repr=False)


def blocks(text: bytes, kind: bytes) -> list[bytes]:
    """The PEM blocks whose label ends in `kind`, without the text around them."""
    tidy = b"\n".join(line.strip() for line in text.splitlines())
    return [match[0] + b"\n" for match in _BLOCK.finditer(tidy) if match[1].endswith(kind)]


def _read(path: File, what: str) -> bytes:
    if "-----BEGIN" in os.fspath(path):
        raise PemError(f"Give the path of the {what}'s file, not its text.")
    try:
        with Path(path).expanduser().open("rb") as file:
            text = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise PemError(
            f"Cannot read the {what} {path}: {error.strerror}. "
            "Check the path, and that this user may read it."
        ) from None
    if len(text) > _MAX_BYTES:
        raise PemError(f"The {what} {path} is over {describe_size(_MAX_BYTES)}. Check the path.")
    return text


def read_certificates(path: File, what: str) -> bytes:
    """Raises `PemError`."""
    found = b"".join(blocks(_read(path, what), b"CERTIFICATE"))
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found.decode())
    except (ssl.SSLError, ValueError):
        raise PemError(
            f"The {what} {path} holds no valid PEM certificate, which starts with -----BEGIN "
            "CERTIFICATE-----. Convert a DER file with `openssl x509 -inform der -in FILE`."
        ) from None
    return found


def load_identity(context: ssl.SSLContext, cert: File, key: File) -> Identity:
    """Make `context` present a certificate. Raises `PemError`."""
    chain = read_certificates(cert, "certificate")
    if not (keys := blocks(_read(key, "key"), b"PRIVATE KEY")):
        raise PemError(f"The key {key} holds no PEM private key. Give the certificate's key file.")
    if re.match(rb"-----BEGIN ENCRYPTED|.*\nProc-Type: 4,ENCRYPTED", keys[0]):
        raise PemError(
            f"The key {key} is encrypted. Remove its passphrase with "
            "`openssl pkey -in FILE -out NEW_FILE`."
        )
    try:
        # With no password at all, OpenSSL would ask the terminal for one.
        context.load_cert_chain(Path(cert).expanduser(), Path(key).expanduser(), password="")
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise PemError(
                f"The key {key} does not belong to the first certificate in {cert}. "
                "Give the pair that was made together, with any intermediates last."
            ) from None
        cause = (error.reason or "it is damaged").lower().replace("_", " ")
        raise PemError(f"Cannot use the key {key} with {cert}: {cause}. Make a new pair.") from None
    return Identity(chain, keys[0])


class ClientFiles:
    """What a `Tls` names, read and checked. Raises `PemError`."""

    def __init__(self, tls: Tls) -> None:
        if tls.key and not tls.cert:
            raise PemError("A TLS key needs its certificate. Give that too, as TOOLCRIB_TLS_CERT.")
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.identity = None
        if tls.cert:
            self.identity = load_identity(self.context, tls.cert, tls.key or tls.cert)
        self.roots: bytes | None = None
        """None where the system keeps them in no one file."""
        if tls.ca:
            self.roots = read_certificates(tls.ca, "CA file")
            self.context.load_verify_locations(cadata=self.roots.decode())
            return
        self.context.load_default_certs()
        if bundle := ssl.get_default_verify_paths().cafile:
            self.roots = _read(bundle, "CA file")
