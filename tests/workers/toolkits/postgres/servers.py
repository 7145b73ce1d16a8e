"""What stands between the toolkit and a database: certificates, and PgBouncer."""

import subprocess
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import programs
from tests.support.postgres import wait_until_serving


@dataclass(frozen=True)
class Certificate:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @property
    def pem(self):
        return self.certificate.public_bytes(serialization.Encoding.PEM).decode()

    @property
    def key_pem(self):
        return self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        ).decode()


def issue(name, authority=None):
    """A certificate that `authority` signed. Without one, it is itself an authority's."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=authority.certificate.subject if authority else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=1),
    ).add_extension(x509.BasicConstraints(ca=authority is None, path_length=None), critical=True)
    return Certificate(key, builder.sign(authority.key if authority else key, hashes.SHA256()))


@contextmanager
def pgbouncer(server, **settings):
    """PgBouncer in transaction mode before `server`. Yields where it is."""
    pooled = replace(server, host="127.0.0.1", port=programs.free_port())
    with programs.server_folder() as folder:
        users = f'"{server.username}" "{server.password}"\n'
        settings = {
            "listen_addr": pooled.host,
            "listen_port": pooled.port,
            "unix_socket_dir": "",
            "pool_mode": "transaction",
            "auth_type": "scram-sha-256",
            "auth_file": programs.write_private(folder / "users", users),
            **settings,
        }
        lines = ["[databases]", f"* = host={server.host} port={server.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        ini = programs.write_private(folder / "pgbouncer.ini", "\n".join(lines) + "\n")
        log = folder / "log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [programs.require("pgbouncer"), ini],
                cwd=folder,
                stdout=output,
                stderr=output,
                **programs.unprivileged(),
            )
        try:
            wait_until_serving(pooled, process, log)
            yield pooled
        finally:
            process.kill()
            process.wait()
