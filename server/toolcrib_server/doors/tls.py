"""A listener's certificate, read and checked before anything starts."""

import ssl
from datetime import UTC, datetime
from typing import Any

import grpc

from toolcrib._process.pem import PemError, load_identity, read_certificates
from toolcrib._protocol.errors import StartupError
from toolcrib_server.settings.model import TlsFiles


class ListenerTls:
    """The same settings twice: `context` for HTTP, and `credentials` for gRPC."""

    def __init__(self, files: TlsFiles, section: str) -> None:
        """Raises `StartupError`."""
        self._renewed = self
        self._unsent = False
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.set_alpn_protocols(["http/1.1"])
        roots = None
        try:
            identity = load_identity(self.context, files.cert, files.key)
            _check_usable(identity.chain, files.cert)
            if files.client_ca:
                roots = read_certificates(files.client_ca, "client CA file")
                self.context.load_verify_locations(cadata=roots.decode())
                self.context.verify_mode = ssl.CERT_REQUIRED
        except (PemError, ValueError) as error:
            raise StartupError(f"{section}: {error}") from None
        self.context.sni_callback = self._switch_context
        self._for_grpc = grpc.ssl_server_certificate_configuration(
            [(identity.key, identity.chain)], roots
        )
        self.credentials = grpc.dynamic_ssl_server_credentials(
            self._for_grpc, self._fetch, require_client_authentication=roots is not None
        )

    def renew(self, other: "ListenerTls") -> None:
        """New connections get the other's certificate. Open ones go on."""
        self._renewed, self._unsent = other, True

    def _switch_context(self, connection: Any, *_: object) -> None:
        connection.context = self._renewed.context

    def _fetch(self) -> Any:
        """gRPC asks before each handshake, and takes None for no change."""
        unsent, self._unsent = self._unsent, False
        return self._renewed._for_grpc if unsent else None


def _check_usable(chain: bytes, path: str) -> None:
    """Refuse what would start well, and then fail every handshake."""
    from cryptography import x509  # Only a gateway with TLS pays for its memory.
    from cryptography.hazmat.primitives.asymmetric import ec, rsa

    certificate = x509.load_pem_x509_certificate(chain)
    if (end := certificate.not_valid_after_utc) < datetime.now(UTC):
        raise PemError(f"The certificate {path} expired on {end:%Y-%m-%d}. Renew it.")
    key = certificate.public_key()
    curve = key.curve if isinstance(key, ec.EllipticCurvePublicKey) else None
    if not isinstance(key, rsa.RSAPublicKey) and not isinstance(curve, ec.SECP256R1 | ec.SECP384R1):
        raise PemError(
            f"gRPC cannot use the kind of key in {path}. Make one of RSA, P-256 or P-384."
        )
