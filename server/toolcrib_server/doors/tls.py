"""A listener's certificate, read and checked before anything starts."""

import ssl
from datetime import UTC, datetime

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from toolcrib._process.pem import PemError, load_identity, read_certificates
from toolcrib._protocol.errors import StartupError
from toolcrib_server.settings.model import TlsFiles


class ListenerTls:
    """The same settings twice: `context` for HTTP, and `credentials` for gRPC."""

    def __init__(self, files: TlsFiles, section: str) -> None:
        """Raises `StartupError`."""
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.set_alpn_protocols(["http/1.1"])
        roots = None
        try:
            identity = load_identity(self.context, files.cert, files.key)
            _check_usable(x509.load_pem_x509_certificate(identity.chain), files.cert)
            if files.client_ca:
                roots = read_certificates(files.client_ca, "client CA file")
                self.context.load_verify_locations(cadata=roots.decode())
                self.context.verify_mode = ssl.CERT_REQUIRED
        except (PemError, ValueError) as error:
            raise StartupError(f"{section}: {error}") from None
        self.credentials = grpc.ssl_server_credentials(
            [(identity.key, identity.chain)], roots, require_client_auth=roots is not None
        )


def _check_usable(certificate: x509.Certificate, path: str) -> None:
    """Refuse what would start well, and then fail every handshake."""
    if (end := certificate.not_valid_after_utc) < datetime.now(UTC):
        raise PemError(f"The certificate {path} expired on {end:%Y-%m-%d}. Renew it.")
    key = certificate.public_key()
    curve = key.curve if isinstance(key, ec.EllipticCurvePublicKey) else None
    if not isinstance(key, rsa.RSAPublicKey) and not isinstance(curve, ec.SECP256R1 | ec.SECP384R1):
        raise PemError(
            f"gRPC cannot use the kind of key in {path}. Make one of RSA, P-256 or P-384."
        )
