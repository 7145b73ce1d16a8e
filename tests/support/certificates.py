"""A certificate authority for tests."""

import itertools
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM

_USES = ("digital_signature", "content_commitment", "key_encipherment", "data_encipherment")
_USES += ("key_agreement", "crl_sign", "encipher_only", "decipher_only")
_OF_AN_AUTHORITY = [
    x509.BasicConstraints(ca=True, path_length=None),
    x509.KeyUsage(key_cert_sign=True, **dict.fromkeys(_USES, False)),
]


class Authority:
    def __init__(self, folder, name="authority"):
        self._stem = folder / name
        self._numbers = itertools.count()
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _named(name)
        own = self._sign(self._name, self._key, _OF_AN_AUTHORITY, days=1)
        self.file = folder / f"{name}.pem"
        self.file.write_bytes(own)

    def issue(self, name="localhost", *, days=1, key=None, password=None, form="PKCS8"):
        """The paths `cert` and `key`."""
        key = key or ec.generate_private_key(ec.SECP256R1())
        stem = f"{self._stem}-{next(self._numbers)}"
        pair = SimpleNamespace(cert=Path(f"{stem}.pem"), key=Path(f"{stem}.key"))
        names = x509.SubjectAlternativeName([x509.DNSName(name)])
        pair.cert.write_bytes(self._sign(_named(name), key, [names], days))
        lock = serialization.NoEncryption()
        if password:
            lock = serialization.BestAvailableEncryption(password)
        pair.key.write_bytes(
            key.private_bytes(PEM, getattr(serialization.PrivateFormat, form), lock)
        )
        return pair

    def _sign(self, subject, key, extensions, days):
        """With the keys' identifiers, without which Python 3.13 trusts no certificate."""
        identifiers = [
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ]
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            self._name,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            (now - timedelta(days=9)).replace(tzinfo=None),
            (now + timedelta(days=days)).replace(tzinfo=None),
        )
        for extension in [*extensions, *identifiers]:
            builder = builder.add_extension(extension, critical=extension in _OF_AN_AUTHORITY)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)


def _named(name):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
